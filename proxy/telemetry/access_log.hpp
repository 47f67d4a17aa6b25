#pragma once

#include <string>

#include "config/config.hpp"
#include "proxy/message/head.hpp"
#include "proxy/telemetry/record.hpp"

namespace retry_proxy {

// The line for log::access(). It holds no query, body or header but the trace id.
std::string access_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                        config::LogFormat format);

}  // namespace retry_proxy
