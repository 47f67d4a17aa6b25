#include "policies/retry_after.hpp"

#include <algorithm>

#include "policies/date.hpp"
#include "policies/text.hpp"

namespace retry_proxy {
namespace {

// An absent hint compares below every other, so std::max picks the longest.
using Hint = std::optional<Duration>;
// Reads one header line, given the upstream's idea of the present.
using Reader = Hint (*)(std::string_view line, Date now);

Hint until(std::optional<Date> date, Date now) {
  if (!date) return std::nullopt;
  return std::clamp(*date - now, Duration{0}, longest_duration);
}

Hint read_count(std::string_view text, double unit_in_milliseconds) {
  const auto count = parse_decimal(text);
  if (!count) return std::nullopt;
  return from_milliseconds(*count * unit_in_milliseconds);
}

Hint read_milliseconds(std::string_view line, Date /*now*/) { return read_count(line, 1); }

Hint read_retry_after(std::string_view line, Date now) {
  const Hint seconds = read_count(line, 1'000);
  return seconds ? seconds : until(parse_http_date(line), now);
}

// Seconds to wait, or an epoch time in seconds or milliseconds: their sizes tell them apart.
Hint read_reset(std::string_view line, Date now) {
  constexpr double least_epoch_seconds = 1e9;  // September 2001
  const auto count = parse_decimal(line);
  if (!count) return std::nullopt;
  if (*count < least_epoch_seconds) return from_milliseconds(*count * 1'000);
  const double epoch_milliseconds = *count < least_epoch_seconds * 1'000 ? *count * 1'000 : *count;
  return until(Date{from_milliseconds(epoch_milliseconds)}, now);
}

Hint read_any_form(std::string_view line, Date now) {
  if (const Hint reset = read_reset(line, now)) return reset;
  if (const Hint duration = parse_duration(line)) return duration;
  if (const Hint date = until(parse_rfc3339(line), now)) return date;
  return until(parse_http_date(line), now);
}

// `"burst";r=0;t=2, "daily";r=900;t=80000`: a quota with some left is not the one to wait for.
Hint read_rate_limit(const std::vector<std::string_view>& lines) {
  Hint of_spent_quotas;
  Hint of_all_quotas;
  for (std::string_view line : lines) {
    while (!line.empty()) {
      Hint reset;
      bool spent = false;
      for (std::string_view quota = next_item(line); !quota.empty();) {
        std::string_view parameter = next_item(quota, ';');
        const std::string_view name = next_item(parameter, '=');
        if (name == "t" || name == "reset") reset = read_count(parameter, 1'000);
        if (name == "r") spent = parameter == "0";
      }
      of_all_quotas = std::max(of_all_quotas, reset);
      if (spent) of_spent_quotas = std::max(of_spent_quotas, reset);
    }
  }
  return of_spent_quotas ? of_spent_quotas : of_all_quotas;
}

// Dates count from the response's own Date, so that neither side's clock need be right.
Date upstream_time(const HeaderLookup& headers, WallTime now) {
  for (const std::string_view line : headers("Date")) {
    if (const auto date = parse_http_date(trim(line))) return *date;
  }
  return std::chrono::floor<Duration>(now);
}

}  // namespace

std::optional<Duration> read_hint(const HintPolicy& policy, const HeaderLookup& headers, bool rate_limited,
                                  WallTime now) {
  if (!headers) return std::nullopt;
  std::optional<Date> upstream_now;  // most failures carry no hint, and need no date parsed
  const auto longest = [&](std::string_view name, Reader read) {
    Hint hint;
    for (const std::string_view line : headers(name)) {
      if (!upstream_now) upstream_now = upstream_time(headers, now);
      hint = std::max(hint, read(trim(line), *upstream_now));
    }
    return hint;
  };

  Hint hint = longest("retry-after-ms", read_milliseconds);
  if (!hint) hint = longest("Retry-After", read_retry_after);
  if (!hint) hint = longest("grpc-retry-pushback-ms", read_milliseconds);
  if (hint) return hint;
  for (const std::string& name : policy.headers) hint = std::max(hint, longest(name, read_any_form));
  if (hint || !rate_limited) return hint;
  hint = read_rate_limit(headers("RateLimit"));
  if (!hint) hint = longest("RateLimit-Reset", read_reset);
  if (!hint) hint = longest("X-RateLimit-Reset", read_reset);
  return hint;
}

}  // namespace retry_proxy
