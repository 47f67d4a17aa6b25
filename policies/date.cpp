#include "policies/date.hpp"

#include <ctime>
#include <string>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

std::optional<Date> date_of(const std::tm& parts) {
  using namespace std::chrono;
  const auto calendar_day = year{parts.tm_year + 1900} / (parts.tm_mon + 1) / parts.tm_mday;
  if (!calendar_day.ok() || parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 61) return std::nullopt;
  return sys_days{calendar_day} + hours{parts.tm_hour} + minutes{parts.tm_min} + seconds{parts.tm_sec};
}

// Whether the text starts with this layout, in which 0 stands for a digit and ? for anything.
bool has_layout(std::string_view text, std::string_view layout) {
  return text.size() >= layout.size() &&
         std::equal(layout.begin(), layout.end(), text.begin(), [](char wanted, char c) {
           return wanted == '0' ? is_digit(c) : wanted == c || wanted == '?';
         });
}

int two_digits(std::string_view text, std::size_t at) { return (text[at] - '0') * 10 + (text[at + 1] - '0'); }

// Nearly every date has this form, and strptime takes many times as long over it.
std::optional<Date> parse_usual_http_date(std::string_view text) {
  constexpr std::string_view layout = "???, 00 ??? 0000 00:00:00 GMT";
  if (text.size() != layout.size() || !has_layout(text, layout)) return std::nullopt;
  const std::size_t month = std::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").find(text.substr(8, 3));
  if (month == std::string_view::npos || month % 3 != 0) return std::nullopt;
  return date_of({.tm_sec = two_digits(text, 23),
                  .tm_min = two_digits(text, 20),
                  .tm_hour = two_digits(text, 17),
                  .tm_mday = two_digits(text, 5),
                  .tm_mon = static_cast<int>(month / 3),
                  .tm_year = two_digits(text, 12) * 100 + two_digits(text, 14) - 1900});
}

std::optional<Duration> parse_zone(std::string_view zone) {
  if (iequals(zone, "Z")) return Duration{0};
  if (zone.size() != 6 || (zone[0] != '+' && zone[0] != '-') || zone[3] != ':') return std::nullopt;
  const auto hours = parse_number<unsigned>(zone.substr(1, 2));
  const auto minutes = parse_number<unsigned>(zone.substr(4, 2));
  if (!hours || !minutes) return std::nullopt;
  const Duration offset = std::chrono::minutes{*hours * 60 + *minutes};
  return zone[0] == '+' ? offset : -offset;
}

}  // namespace

std::optional<Date> parse_http_date(std::string_view text) {
  constexpr std::size_t longest_date = 64;
  if (text.empty() || text.size() > longest_date) return std::nullopt;
  if (const auto date = parse_usual_http_date(text)) return date;
  const std::string terminated(text);
  // The process never leaves the "C" locale.
  for (const char* format : {"%a, %d-%b-%y %T GMT", "%a, %d %b %Y %T GMT", "%a %b %d %T %Y"}) {
    std::tm parts{};
    if (strptime(terminated.c_str(), format, &parts) == terminated.c_str() + text.size())
      return date_of(parts);
  }
  return std::nullopt;
}

std::optional<Date> parse_rfc3339(std::string_view text) {
  constexpr std::string_view to_minutes = "0000-00-00T00:00";
  if (!has_layout(text, to_minutes)) return std::nullopt;
  const bool has_seconds = has_layout(text.substr(to_minutes.size()), ":00");
  const auto date = date_of({.tm_sec = has_seconds ? two_digits(text, 17) : 0,
                             .tm_min = two_digits(text, 14),
                             .tm_hour = two_digits(text, 11),
                             .tm_mday = two_digits(text, 8),
                             .tm_mon = two_digits(text, 5) - 1,
                             .tm_year = two_digits(text, 0) * 100 + two_digits(text, 2) - 1900});
  if (!date) return std::nullopt;
  text.remove_prefix(to_minutes.size() + (has_seconds ? 3 : 0));
  const auto zone_start = text.starts_with('.') ? std::min(text.find_first_of("Zz+-"), text.size()) : 0;
  const auto fraction = zone_start > 0 ? parse_decimal(text.substr(0, zone_start)) : 0.0;
  const auto zone = parse_zone(text.substr(zone_start));
  if (!fraction || !zone) return std::nullopt;
  return *date + from_milliseconds(*fraction * 1'000) - *zone;
}

}  // namespace retry_proxy
