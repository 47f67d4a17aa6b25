#pragma once

#include "proxy/telemetry/metric_families.hpp"
#include "proxy/telemetry/readings.hpp"

namespace retry_proxy {

// The series of each upstream and its endpoints. They appear once, however many routes share the upstream.
void add_upstream_families(Families& out, const Readings& readings);

}  // namespace retry_proxy
