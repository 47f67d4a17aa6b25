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
constexpr std::string_view decimal_characters = "0123456789.";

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
  if (name == "M") return month;  // the one place where humantime's letter case matters
  for (const Unit& unit : units) {
    for (std::string_view names = unit.names; !names.empty();) {
      if (iequals(next_item(names), name)) return unit.milliseconds;
    }
  }
  return std::nullopt;
}

std::string_view take(std::string_view& text, std::size_t count) {
  const auto taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return trim(taken);
}

std::string format_seconds(std::int64_t milliseconds) {
  std::string fraction = "." + std::to_string(second + milliseconds % second).substr(1);
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return std::to_string(milliseconds / second) + fraction + "s";
}

}  // namespace

std::optional<double> parse_decimal(std::string_view text) {
  if (text.find_first_not_of(decimal_characters) != std::string_view::npos) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (error == std::errc{}) return value;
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
    const auto count = parse_decimal(take(text, text.find_first_not_of(decimal_characters)));
    const auto unit = unit_named(take(text, text.find_first_of(decimal_characters)));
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
