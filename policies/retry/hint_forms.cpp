#include "policies/retry/hint_forms.hpp"

#include <algorithm>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

Hint until(std::optional<Date> date, Date now) {
  if (!date) return std::nullopt;
  return std::clamp(*date - now, Duration{0}, longest_duration);
}

// Only its size tells a count of seconds from an epoch time, and one in seconds from one in milliseconds.
Hint wait_of_number(double number, Date now) {
  constexpr double least_epoch_seconds = 1e9;  // September 2001
  if (number < least_epoch_seconds) return from_milliseconds(number * 1'000);
  const double epoch_milliseconds = number < least_epoch_seconds * 1'000 ? number * 1'000 : number;
  return until(Date{from_milliseconds(epoch_milliseconds)}, now);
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

Hint read_wait(std::string_view text, Date now) {
  if (const auto number = parse_decimal(text)) return wait_of_number(*number, now);
  if (const Hint duration = parse_duration(text)) return duration;
  if (const Hint duration = read_hours_minutes_seconds(text)) return duration;
  if (const Hint date = until(parse_rfc3339(text), now)) return date;
  return until(parse_http_date(text), now);
}

}  // namespace retry_proxy
