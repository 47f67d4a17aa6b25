#include "policies/retry/retry_after.hpp"

#include <algorithm>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

// GitHub's manual asks for this much when a secondary limit comes with no time of its own.
constexpr Duration wait_after_secondary_limit{60'000};

// Dates count from the response's own Date, so that neither side's clock need be right.
Date upstream_time(const HeaderLookup& headers, WallTime now) {
  for (const std::string_view line : headers("Date")) {
    if (const auto date = parse_http_date(trim(line))) return *date;
  }
  return std::chrono::floor<Duration>(now);
}

Hint read_stated_wait(const HintPolicy& policy, const HeaderLookup& headers, WallTime now) {
  const auto in_milliseconds = [&](std::string_view name) {
    Hint longest;
    for (const std::string_view line : headers(name))
      longest = std::max(longest, read_milliseconds(trim(line)));
    return longest;
  };
  const auto in_any_form = [&](std::string_view name) {
    const auto lines = headers(name);
    const Date upstream_now = lines.empty() ? Date{} : upstream_time(headers, now);
    Hint longest;
    for (const std::string_view line : lines)
      longest = std::max(longest, read_wait(trim(line), upstream_now));
    return longest;
  };

  for (const char* name : {"retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"}) {
    if (const Hint hint = in_milliseconds(name)) return hint;
  }
  if (const Hint hint = in_any_form("Retry-After")) return hint;
  if (const Hint hint = in_milliseconds("grpc-retry-pushback-ms")) return hint;
  Hint longest;
  for (const std::string& name : policy.headers) longest = std::max(longest, in_any_form(name));
  return longest;
}

// The number or string under a name, at any depth. The text may be only the start of a document.
std::string_view json_scalar(std::string_view text, std::string_view quoted_name) {
  const std::size_t name = text.find(quoted_name);
  if (name == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.find_first_not_of(": \t\r\n\"", name + quoted_name.size()), text.size()));
  return text.substr(0, text.find_first_of("\",} \t\r\n"));
}

Hint read_body_hint(const Evidence& evidence, Date now) {
  if (!body_may_hold_hint(evidence)) return std::nullopt;
  // The first is of Google's RetryInfo, as Gemini sends it, and the second is Discord's and Telegram's.
  for (const char* name : {R"("retryDelay")", R"("retry_after")"}) {
    if (const Hint hint = read_wait(json_scalar(evidence.body, name), now)) return hint;
  }
  return is_secondary_rate_limit(evidence) ? Hint(wait_after_secondary_limit) : std::nullopt;
}

}  // namespace

Hint read_hint(const HintPolicy& policy, const Evidence& evidence, bool rate_limited, WallTime now) {
  if (!evidence.headers) return std::nullopt;
  const Hint stated = read_stated_wait(policy, evidence.headers, now);
  if (stated || !rate_limited) return stated;
  const Date upstream_now = upstream_time(evidence.headers, now);
  const Hint reset = read_spent_quotas(evidence.headers, upstream_now);
  return reset ? reset : read_body_hint(evidence, upstream_now);
}

bool body_may_hold_hint(const Evidence& evidence) {
  if ((evidence.status != 429 && evidence.status != 403) || !evidence.headers) return false;
  const auto is_json = [](std::string_view type) { return to_lower(next_item(type, ';')).ends_with("json"); };
  return evidence.headers("Retry-After").empty() &&
         std::ranges::any_of(evidence.headers("Content-Type"), is_json);
}

bool is_secondary_rate_limit(const Evidence& evidence) {
  return evidence.body.find("secondary rate limit") != std::string_view::npos && body_may_hold_hint(evidence);
}

}  // namespace retry_proxy
