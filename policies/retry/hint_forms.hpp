#pragma once

#include <optional>
#include <string_view>

#include "policies/date.hpp"

// The ways in which servers write a time to come back. A header's name does not fix its form:
// X-RateLimit-Reset is an epoch time at GitHub, seconds at Datadog and a date at Jira.
namespace retry_proxy {

// An absent hint compares below every other, so std::max picks the longest.
using Hint = std::optional<Duration>;

// Milliseconds, unless the text has a unit of its own.
Hint read_milliseconds(std::string_view text);

struct StatedTime {
  Duration value;      // counts from the epoch if this is a date
  Duration precision;  // how far the writer may have rounded it
  bool is_date = false;
};

// Seconds, an epoch time in seconds or milliseconds, "6m0s", "00:06:00", or an RFC 3339 or HTTP date.
std::optional<StatedTime> read_stated_time(std::string_view text);

// The wait until a stated time. One before `now` gives zero.
Hint read_wait(std::string_view text, Date now);

}  // namespace retry_proxy
