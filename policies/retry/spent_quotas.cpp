#include <algorithm>
#include <vector>

#include "policies/retry/retry_after.hpp"
#include "policies/structured_field.hpp"

// Finds a hint in the quotas that a refusal reports. Unlike pacing, it can use a reset that stands alone.
namespace retry_proxy {
namespace {

struct QuotaHeaderPair {
  std::string_view remaining;
  std::string_view reset;
};

// A server may report one quota in several families, so the first family that gives a hint is taken.
// Within a family, each pair is a quota of its own.
// clang-format off
const std::vector<std::vector<QuotaHeaderPair>> quota_families{
  // The IETF's early drafts, GitLab, Twitch and Zendesk.
  {{"RateLimit-Remaining", "RateLimit-Reset"}},
  // Discord, whose relative time is exact where an epoch time depends on a clock.
  {{"X-RateLimit-Remaining", "X-RateLimit-Reset-After"}},
  // GitHub and most others; then OpenAI, Azure OpenAI and Groq; then Cerebras.
  {{"X-RateLimit-Remaining", "X-RateLimit-Reset"},
   {"x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"},
   {"x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"},
   {"x-ratelimit-remaining-project-tokens", "x-ratelimit-reset-project-tokens"},
   {"x-ratelimit-remaining-requests-day", "x-ratelimit-reset-requests-day"},
   {"x-ratelimit-remaining-tokens-minute", "x-ratelimit-reset-tokens-minute"}},
  // Okta and X.
  {{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
   {"x-user-limit-24hour-remaining", "x-user-limit-24hour-reset"},
   {"x-app-limit-24hour-remaining", "x-app-limit-24hour-reset"}},
  {{"anthropic-ratelimit-requests-remaining", "anthropic-ratelimit-requests-reset"},
   {"anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-tokens-reset"},
   {"anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset"},
   {"anthropic-ratelimit-output-tokens-remaining", "anthropic-ratelimit-output-tokens-reset"}},
  // Azure Resource Graph.
  {{"x-ms-user-quota-remaining", "x-ms-user-quota-resets-after"}},
  {{"X-Sentry-Rate-Limit-Remaining", "X-Sentry-Rate-Limit-Reset"}},
};
// clang-format on

// The longest reset among some quotas.
class Resets {
 public:
  void add(std::optional<std::string_view> remaining, std::string_view reset, Date now) {
    const Hint wait = read_wait(reset, now);
    // Reddit counts in fractions.
    const auto left = parse_decimal(trim(remaining.value_or("")));
    if (left && *left < 1) of_spent_ = std::max(of_spent_, wait);
    // Azure OpenAI writes -1 and a reset of 0 for a quota that it does not know. A past date is no such zero.
    const auto stated = read_stated_time(reset);
    const bool is_unknown = remaining && stated && stated->value == Duration{0};
    if (!left && !is_unknown) of_unstated_ = std::max(of_unstated_, wait);
  }
  Hint hint() const { return of_spent_ ? of_spent_ : of_unstated_; }

 private:
  Hint of_spent_;
  Hint of_unstated_;
};

// The IETF's draft 7 has `limit=10, remaining=0, reset=5`, and later ones `"burst";r=0;t=2, "day";r=9;t=80`.
Hint read_rate_limit_field(const std::vector<std::string_view>& lines, Date now) {
  Resets resets;
  for (std::string_view line : lines) {
    if (const auto reset = parameter_in(line, ',', "reset"))
      resets.add(parameter_in(line, ',', "remaining"), *reset, now);
    while (!line.empty()) {
      const std::string_view quota = next_member(line);
      if (const auto reset = parameter_in(quota, ';', "t"))
        resets.add(parameter_in(quota, ';', "r"), *reset, now);
    }
  }
  return resets.hint();
}

Hint read_family(const std::vector<QuotaHeaderPair>& family, const HeaderLookup& headers, Date now) {
  Resets resets;
  for (const QuotaHeaderPair& names : family) {
    const auto reset = headers(names.reset);
    if (reset.empty()) continue;
    // A gateway and the service behind it may each add a pair of lines.
    const auto remaining = headers(names.remaining);
    for (std::size_t line = 0; line < reset.size(); ++line) {
      resets.add(line < remaining.size() ? std::optional(remaining[line]) : std::nullopt, trim(reset[line]),
                 now);
    }
  }
  return resets.hint();
}

}  // namespace

Hint read_spent_quotas(const HeaderLookup& headers, Date now) {
  if (const Hint hint = read_rate_limit_field(headers("RateLimit"), now)) return hint;
  for (const auto& family : quota_families) {
    if (const Hint hint = read_family(family, headers, now)) return hint;
  }
  return std::nullopt;
}

}  // namespace retry_proxy
