#include "policies/retry/hint_forms.hpp"

#include <algorithm>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

constexpr Duration to_the_second{1'000};
constexpr Duration to_a_fraction{10};
constexpr Duration to_the_millisecond{1};

Duration precision_of_seconds(std::string_view text) {
  return text.find('.') == std::string_view::npos ? to_the_second : to_a_fraction;
}

// Only its size tells a count of seconds from an epoch time, and one in seconds from one in milliseconds.
StatedTime time_of_number(double number, std::string_view text) {
  constexpr double least_epoch_seconds = 1e9;  // September 2001
  if (number >= least_epoch_seconds * 1'000) return {from_milliseconds(number), to_the_millisecond, true};
  return {from_milliseconds(number * 1'000), precision_of_seconds(text), number >= least_epoch_seconds};
}

Hint read_hours_minutes_seconds(std::string_view text) {
  const auto hours = parse_decimal(next_item(text, ':'));
  const auto minutes = parse_decimal(next_item(text, ':'));
  const auto seconds = parse_decimal(text);
  if (!hours || !minutes || !seconds) return std::nullopt;
  return from_milliseconds(((*hours * 60 + *minutes) * 60 + *seconds) * 1'000);
}

}  // namespace

Hint read_milliseconds(std::string_view text) {
  const auto number = parse_decimal(text);
  return number ? from_milliseconds(*number) : parse_duration(text);
}

std::optional<StatedTime> read_stated_time(std::string_view text) {
  if (const auto number = parse_decimal(text)) return time_of_number(*number, text);
  if (const auto date = parse_rfc3339(text))
    return StatedTime{date->time_since_epoch(), precision_of_seconds(text), true};
  // Go leaves out a fraction of zero, so "1s" is as exact as "1.001s".
  if (const Hint duration = parse_duration(text))
    return StatedTime{*duration, text.ends_with("ms") ? to_the_millisecond : to_a_fraction};
  if (const Hint duration = read_hours_minutes_seconds(text))
    return StatedTime{*duration, precision_of_seconds(text)};
  if (const auto date = parse_http_date(text))
    return StatedTime{date->time_since_epoch(), to_the_second, true};
  return std::nullopt;
}

Hint read_wait(std::string_view text, Date now) {
  const auto time = read_stated_time(text);
  if (!time) return std::nullopt;
  return time->is_date ? std::clamp(Date{time->value} - now, Duration{0}, longest_duration) : time->value;
}

}  // namespace retry_proxy
