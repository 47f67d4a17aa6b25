#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policies/retry/actions.hpp"

namespace retry_proxy::simulation {

// Every scenario ends here: a wait that would end later is not begun.
inline constexpr Duration horizon{60'000};

// A named policy to play a scenario against.
struct Contender {
  std::string name;
  RetryPolicy retry;
  std::optional<CircuitSettings> circuit_breaker;
  Timeout total_timeout;
  Timeout attempt_timeout;
  std::optional<ConcurrencySettings> concurrency;
  Balancing balancing;
  std::optional<RateLimitSettings> rate_limit;

  // The one leg of a request that starts then. Simulated time starts at TimePoint{}.
  Leg leg(TimePoint start, Target* target, Duration end = horizon) const;
  // What the policy makes of a 503. If it takes the hint, the caller puts in the real length.
  Outcome assess_unavailable(bool with_hint) const;
};

// policybook's six policies, and full jitter with our default handling of hints.
std::vector<Contender> built_in_contenders();

// Exponential backoff behind a circuit that holds requests.
Contender holding_contender();

}  // namespace retry_proxy::simulation
