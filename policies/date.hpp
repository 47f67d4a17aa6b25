#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "policies/time.hpp"

// Reads the dates that servers put in headers.
namespace retry_proxy {

// Coarser than WallTime, whose nanoseconds cannot reach the year 9999.
using Date = std::chrono::sys_time<Duration>;

// Reads any of RFC 9110's three forms.
std::optional<Date> parse_http_date(std::string_view text);

// Reads dates such as "2025-01-02T03:04:05.678+01:00". The seconds may be left out, as Jira does.
std::optional<Date> parse_rfc3339(std::string_view text);

}  // namespace retry_proxy
