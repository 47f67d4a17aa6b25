#include "policies/time.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

constexpr std::int64_t second = 1'000;
constexpr std::int64_t minute = 60 * second;
constexpr std::int64_t hour = 60 * minute;
constexpr std::int64_t day = 24 * hour;

struct Unit {
  std::string_view names;
  double milliseconds;
};

constexpr double month = 30.44 * day;
constexpr std::array<Unit, 10> units{{
    {"ns,nsec,nanos,nanosecond,nanoseconds", 1e-6},
    {"us,µs,μs,usec,micros,microsecond,microseconds", 1e-3},
    {"ms,msec,msecs,millis,millisecond,milliseconds", 1},
    {"s,sec,secs,second,seconds", second},
    {"m,min,mins,minute,minutes", minute},
    {"h,hr,hrs,hour,hours", hour},
    {"d,day,days", day},
    {"w,wk,wks,week,weeks", 7 * day},
    {"month,months", month},
    {"y,yr,yrs,year,years", 365.25 * day},
}};

std::optional<double> unit_named(std::string_view name) {
  // Quota headers bring these three with every response.
  if (name == "s") return second;
  if (name == "ms") return 1;
  if (name == "m") return minute;
  if (name == "M") return month;  // the one place where humantime's letter case matters
  for (const Unit& unit : units) {
    for (std::string_view names = unit.names; !names.empty();) {
      if (iequals(next_item(names), name)) return unit.milliseconds;
    }
  }
  return std::nullopt;
}

// Removes the characters up to the next number, or up to the end of this one.
std::string_view take(std::string_view& text, bool is_number) {
  std::size_t count = 0;
  while (count < text.size() && (is_digit(text[count]) || text[count] == '.') == is_number) ++count;
  const auto taken = text.substr(0, count);
  text.remove_prefix(count);
  return trim(taken);
}

std::string format_seconds(std::int64_t milliseconds) {
  std::string fraction = "." + std::to_string(second + milliseconds % second).substr(1);
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return std::to_string(milliseconds / second) + fraction + "s";
}

}  // namespace

std::optional<double> parse_decimal(std::string_view text) {
  // A long text wraps these around, and then they are not used.
  std::uint64_t digits = 0;
  std::uint64_t scale = 1;
  const char* at = text.data();
  const char* const end = at + text.size();
  for (; at != end && is_digit(*at); ++at) digits = digits * 10 + (*at - '0');
  if (at != end && *at == '.' && text.size() > 1) {
    for (++at; at != end && is_digit(*at); ++at, scale *= 10) digits = digits * 10 + (*at - '0');
  }
  if (at != end || text.empty()) return std::nullopt;
  // Both are exact as doubles, so the quotient is rounded just as from_chars would round it.
  if (text.size() <= std::numeric_limits<double>::digits10)
    return static_cast<double>(digits) / static_cast<double>(scale);
  double value = 0;
  if (std::from_chars(text.data(), end, value).ec == std::errc{}) return value;
  const bool under_one = text[text.find_first_not_of('0')] == '.';
  return under_one ? 0 : std::numeric_limits<double>::infinity();
}

Duration from_milliseconds(double milliseconds) {
  // 0.503 × 1000 comes to a hair over 503, which must not round up to 504.
  constexpr double rounding_noise = 1e-7;
  const double whole = std::ceil(milliseconds - rounding_noise);
  if (whole >= static_cast<double>(longest_duration.count())) return longest_duration;
  return Duration{whole > 0 ? static_cast<Duration::rep>(whole) : 0};
}

std::optional<Duration> parse_duration(std::string_view text) {
  text = trim(text);
  if (text == "0") return Duration{0};
  double total = 0;
  do {
    const auto count = parse_decimal(take(text, true));
    const auto unit = unit_named(take(text, false));
    if (!count || !unit) return std::nullopt;
    total += *count * *unit;
  } while (!text.empty());
  return from_milliseconds(total);
}

std::string format_duration(Duration duration) {
  std::int64_t left = duration.count();
  if (left == 0) return "0s";
  if (left < second) return std::to_string(left) + "ms";
  std::string text;
  for (const auto& [size, suffix] : {std::pair{day, 'd'}, {hour, 'h'}, {minute, 'm'}}) {
    if (left >= size) text += std::to_string(left / size) + suffix;
    left %= size;
  }
  return left > 0 ? text + format_seconds(left) : text;
}

}  // namespace retry_proxy
