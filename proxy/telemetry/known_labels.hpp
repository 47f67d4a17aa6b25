#pragma once

#include "config/config.hpp"
#include "proxy/telemetry/counters.hpp"

namespace retry_proxy {

// Returns the counts with a zero for each label that the route's settings make possible. Prometheus sees no
// increase in a series that first appears at 1, so an alert would miss the first failures.
RouteCounts with_known_labels(const RouteCounts& counts, const config::Route& route);

}  // namespace retry_proxy
