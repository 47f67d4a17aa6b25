#include "policies/simulation/contender.hpp"

#include <algorithm>

#include "policies/grpc_status.hpp"
#include "policies/text.hpp"

namespace retry_proxy::simulation {
namespace {

Contender built_in(const char* name, Curve curve, Jitter jitter, const HintPolicy& hints) {
  const Backoff backoff{
      .curve = curve, .initial_delay = Duration{100}, .max_delay = Duration{10'000}, .jitter = jitter};
  return {.name = name, .retry = {.attempts = 8, .backoff = backoff, .retry_after = hints}};
}

}  // namespace

Leg Contender::leg(TimePoint start, Target* target, Duration end, bool is_post) const {
  // Like an SDK's timeout, the horizon ends waits and cuts no attempt.
  Leg leg{&retry, target, {.route = expiry(start, total_timeout), .sdk = TimePoint{end}}};
  if (circuit_breaker && circuit_breaker->hold && target != nullptr) leg.max_hold = circuit_breaker->max_hold;
  leg.is_harmless = !audience.writes.value_or(is_post) || audience.is_harmless || retry.idempotent;
  leg.has_key = audience.has_key;
  return leg;
}

Outcome Contender::assess_refusal(int status, bool with_hint) const {
  const AttemptEnd end = ending(1, {}, status);
  Evidence evidence{.status = end.status};
  if (audience.is_grpc) {
    evidence.grpc_status = end.grpc_status;
  } else {
    evidence.reason_phrase = status == 429 ? "Too Many Requests" : "Service Unavailable";
  }
  const std::string_view hint = audience.is_grpc ? "grpc-retry-pushback-ms" : "Retry-After";
  evidence.headers = [with_hint, hint](std::string_view header) {
    return std::vector<std::string_view>(with_hint && iequals(header, hint) ? 1 : 0, "1");
  };
  return assess(retry, evidence, WallTime{});
}

AttemptEnd Contender::ending(int number, const Outcome& outcome, int status) const {
  if (!audience.is_grpc || (status != 429 && status != 503)) return {number, outcome, status};
  return {.number = number,
          .outcome = outcome,
          .status = 200,
          .grpc_status = status == 429 ? grpc_resource_exhausted : grpc_unavailable};
}

std::vector<Contender> built_in_contenders() {
  const HintPolicy ignored{.enabled = false};
  return {
      built_in("constant", Curve::fixed, Jitter::none, ignored),
      built_in("exponential", Curve::exponential, Jitter::none, ignored),
      built_in("full_jitter", Curve::exponential, Jitter::full, ignored),
      built_in("equal_jitter", Curve::exponential, Jitter::equal, ignored),
      built_in("decorrelated_jitter", Curve::exponential, Jitter::decorrelated, ignored),
      built_in("retry_after_aware", Curve::exponential, Jitter::full, {.spread = 0}),
      built_in("retry_after_spread", Curve::exponential, Jitter::full, {}),
  };
}

Contender holding_contender() {
  Contender contender = built_in("hold", Curve::exponential, Jitter::none, {});
  contender.circuit_breaker = holding_circuit_defaults;
  return contender;
}

}  // namespace retry_proxy::simulation
