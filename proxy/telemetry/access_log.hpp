#pragma once

#include <string>

#include "config/config.hpp"
#include "proxy/message/head.hpp"
#include "proxy/telemetry/record.hpp"

namespace retry_proxy {

// Words one finished request as a line for log::access(). Queries, bodies and headers may hold secrets, so
// the line has none of them but ids and the headers that the settings name.
std::string access_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                        const config::Log& settings);

}  // namespace retry_proxy
