#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

// The types for time, and the reading and writing of durations as text.
namespace retry_proxy {

using Duration = std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;
using TimePoint = std::chrono::steady_clock::time_point;
using Elapsed = TimePoint::duration;
using WallTime = std::chrono::system_clock::time_point;
// A timeout that may be switched off.
using Timeout = std::optional<Duration>;

inline constexpr TimePoint never = TimePoint::max();
inline constexpr TimePoint at_once = TimePoint::min();
// Every duration is held under this, so adding one to a TimePoint cannot overflow.
inline constexpr Duration longest_duration = std::chrono::hours(24 * 365 * 100);

constexpr TimePoint expiry(TimePoint start, Timeout timeout) { return timeout ? start + *timeout : never; }

// Leaves `never` and `at_once` as they are, and cannot overflow, whatever was computed for the gap.
constexpr TimePoint later(TimePoint time, Seconds gap) {
  if (time == never || time == at_once) return time;
  const Seconds since = time.time_since_epoch();
  const Seconds furthest = 2 * longest_duration - since;
  const Seconds bounded = gap < furthest ? std::max<Seconds>(gap, -longest_duration / 2 - since) : furthest;
  return time + Elapsed{static_cast<Elapsed::rep>(bounded / Elapsed{1})};
}

// Digits with an optional fraction: no sign, exponent, "inf" or "nan". Too many digits give infinity.
std::optional<double> parse_decimal(std::string_view text);

// Rounds up to whole milliseconds, within [0, longest_duration].
Duration from_milliseconds(double milliseconds);

// Reads humantime's forms ("1m30s", "2 min"), fractions and "0". Rounds up to whole milliseconds and
// saturates at longest_duration.
std::optional<Duration> parse_duration(std::string_view text);

// "250ms", "1.5s", "2m30s": short, and parse_duration reads it back exactly.
std::string format_duration(Duration duration);

}  // namespace retry_proxy
