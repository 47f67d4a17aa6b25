#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "config/scalars.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

constexpr double most_a_second = 1e7;
// Periods are kept in whole milliseconds, so rounding could make a shorter one mean something else.
constexpr Duration shortest_period{10};
constexpr Duration longest_period = std::chrono::days(366);

struct PeriodName {
  std::string_view name;
  std::string_view whole_unit;
  Duration length;
};

constexpr auto period_names = std::to_array<PeriodName>({{"s", "rps", std::chrono::seconds(1)},
                                                         {"min", "rpm", std::chrono::minutes(1)},
                                                         {"h", "rph", std::chrono::hours(1)},
                                                         {"day", "rpd", std::chrono::days(1)}});

// nginx writes "20r/s".
std::optional<double> parse_count(std::string_view text) {
  text = trim(text);
  for (const std::string_view noun : {"requests", "request", "reqs", "req", "r"}) {
    if (text.ends_with(noun)) return parse_typed_number(text.substr(0, text.size() - noun.size()));
  }
  return parse_typed_number(text);
}

std::optional<Duration> parse_period(std::string_view text) {
  const bool is_bare_unit = text.find_first_of("0123456789.") == std::string_view::npos;
  return parse_duration((is_bare_unit ? "1" : "") + std::string(text));
}

std::optional<Rate> parse_any_rate(std::string_view text) {
  for (const PeriodName& period : period_names) {
    if (!text.ends_with(period.whole_unit)) continue;
    const auto count = parse_typed_number(text.substr(0, text.size() - period.whole_unit.size()));
    return count ? std::optional(Rate{*count, period.length}) : std::nullopt;
  }
  const std::string_view joint = text.find('/') != std::string_view::npos ? "/" : " per ";
  const auto at = text.find(joint);
  if (at == std::string_view::npos) return std::nullopt;
  const auto count = parse_count(text.substr(0, at));
  const auto period = parse_period(text.substr(at + joint.size()));
  return count && period ? std::optional(Rate{*count, *period}) : std::nullopt;
}

}  // namespace

std::optional<Parsed<Rate>> parse_rate(std::string_view text) {
  text = trim(text);
  const auto rate = parse_any_rate(to_lower(text));
  if (!rate) return std::nullopt;
  // In a duration, "M" is a month.
  if (text.ends_with('M') && !to_lower(text).ends_with("rpm")) return "M is ambiguous; write min or month";
  if (rate->count <= 0) return "a rate must be more than zero; write rate_limit: off for no limit";
  if (rate->per < shortest_period || rate->per > longest_period)
    return "a rate's period must be from 10ms to a year";
  if (rate->a_second() > most_a_second) return "a rate can be at most 10000000/s";
  if (rate->a_second() < Rate{1, longest_period}.a_second()) return "a rate must be at least 1/year";
  return *rate;
}

std::string format_rate(const Rate& rate) {
  const auto* named = std::ranges::find(period_names, rate.per, &PeriodName::length);
  return fmt::format("{}/{}", rate.count,
                     named != period_names.end() ? std::string(named->name) : format_duration(rate.per));
}

}  // namespace retry_proxy::config
