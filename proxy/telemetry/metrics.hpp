#pragma once

#include "proxy/telemetry/readings.hpp"

namespace retry_proxy {

std::string prometheus_text(const Readings& readings);

}  // namespace retry_proxy
