#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policies/retry/actions.hpp"

namespace retry_proxy::simulation {

// A scenario ends here unless it says otherwise: a wait that would end later is not begun.
inline constexpr Duration horizon{60'000};

// What a route's `match` says of its requests.
struct Audience {
  std::optional<bool> writes;  // all do, or none does; if absent, the scenario decides
  bool is_harmless = false;    // every method is one that may be repeated
  bool has_key = false;
  bool is_grpc = false;
};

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
  Audience audience;
  Handover on_failure = Handover::none;  // a request ends when it is handed over
  std::optional<std::size_t> replicas;   // if absent, the scenario decides
  // A block that is switched on starts from the top level's, if there is one.
  std::optional<CircuitSettings> inherited_circuit;
  std::optional<ThrottleSettings> inherited_throttle;

  // It neither retries nor holds a request, which only a choice in the file can bring about.
  bool fails_at_once() const { return retry.attempts == 1 && !(circuit_breaker && circuit_breaker->hold); }
  // The one leg of a request that starts then. Simulated time starts at TimePoint{}.
  Leg leg(TimePoint start, Target* target, Duration end = horizon, bool is_post = false) const;
  // What the policy makes of a 503 or a 429. If it takes the hint, the caller puts in the real length.
  Outcome assess_refusal(int status, bool with_hint) const;
  // An attempt that got this status, or for a gRPC call the one that stands for it.
  AttemptEnd ending(int number, const Outcome& outcome, int status) const;
};

// policybook's six policies, and full jitter with our default handling of hints.
std::vector<Contender> built_in_contenders();

// Exponential backoff behind a circuit that holds requests.
Contender holding_contender();

}  // namespace retry_proxy::simulation
