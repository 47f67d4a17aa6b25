#pragma once

#include "proxy/telemetry/readings.hpp"

namespace retry_proxy {

// Returns the JSON of /status.
std::string status_json(const Readings& readings);

}  // namespace retry_proxy
