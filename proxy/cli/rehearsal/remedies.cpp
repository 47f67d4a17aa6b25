#include "proxy/cli/rehearsal/remedies.hpp"

#include <utility>

#include "policies/simulation/outage.hpp"

namespace retry_proxy::cli {
namespace {

using simulation::Contender;
using Turned = std::optional<Knob>;

// A request that needs more attempts needs hold, or longer waits.
constexpr int most_advised_attempts = 32;

// The first time from this one up that a person would write.
Duration rounded_up(Duration time) {
  for (const int milliseconds : {10, 20, 50, 100, 200, 500}) {
    if (time <= Duration{milliseconds}) return Duration{milliseconds};
  }
  for (const Duration unit : {Duration{1'000}, Duration{60'000}}) {
    for (const int count : {1, 2, 3, 5, 10, 15, 20, 30, 45}) {
      if (time <= count * unit) return count * unit;
    }
  }
  return std::min<Duration>(std::chrono::ceil<std::chrono::hours>(time), longest_duration);
}

// Raises a limit on waiting to what the scenario needs, or a step further if it was there already.
Knob extend(Duration& limit, const Scenario& scenario, Knob knob) {
  limit = rounded_up(std::max(limit + limit / 4 + Duration{1}, scenario.longest_wait + scenario.reply_time));
  return knob;
}

// Gives a queue room for every request, or else more time.
Knob widen(std::size_t& room, Duration& limit, const Scenario& scenario, Knob knob) {
  if (room >= scenario.requests || limit <= scenario.longest_wait) return extend(limit, scenario, knob);
  constexpr std::size_t step = 1'000;
  room = (scenario.requests + step - 1) / step * step;
  return knob;
}

Turned hold(Contender& policy, const Scenario& /*scenario*/) {
  auto& circuit = policy.circuit_breaker;
  if ((circuit && circuit->hold) || policy.fails_at_once()) return std::nullopt;
  if (!circuit) circuit = policy.inherited_circuit.value_or(CircuitSettings{});
  if (circuit->hold) return Knob::circuit;
  circuit->hold = true;
  circuit->timeout = holding_circuit_defaults.timeout;
  circuit->half_open_requests = holding_circuit_defaults.half_open_requests;
  return Knob::circuit;
}

Turned probe_sooner(Contender& policy, const Scenario& /*scenario*/) {
  auto& circuit = policy.circuit_breaker;
  if (!circuit || !circuit->hold || circuit->timeout <= holding_circuit_defaults.timeout) return std::nullopt;
  circuit->timeout = holding_circuit_defaults.timeout;
  return Knob::circuit;
}

Turned wait_longer(Contender& policy, const Scenario& scenario) {
  Backoff& backoff = policy.retry.backoff;
  const Duration delay = rounded_up(scenario.longest_wait / 4);
  if (delay <= backoff.initial_delay) return std::nullopt;
  backoff.initial_delay = delay;
  backoff.max_delay = std::max(backoff.max_delay, delay);
  return Knob::delays;
}

// For waits that are far too short to spare the upstream, or too long to be of use.
Turned fit_delays(Contender& policy, const Scenario& scenario) {
  Backoff& backoff = policy.retry.backoff;
  const Duration delay = rounded_up(scenario.longest_wait / 32);
  const bool is_far_off = backoff.initial_delay < delay / 4 || backoff.initial_delay > scenario.longest_wait;
  if (scenario.longest_wait == Duration{0} || !is_far_off) return std::nullopt;
  backoff.initial_delay = delay;
  backoff.max_delay = std::max(backoff.max_delay, delay);
  return Knob::delays;
}

Turned allow_longer_hints(Contender& policy, const Scenario& scenario) {
  Duration& longest = policy.retry.backoff.max_delay;
  const Duration hint = scenario.failure == FailureKind::rate_limit
                            ? scenario.longest_wait
                            : std::min(scenario.longest_wait, simulation::Outage::longest_hint);
  if (longest >= hint) return std::nullopt;
  longest = rounded_up(hint);
  return Knob::delays;
}

Turned follow_hints(Contender& policy, const Scenario& /*scenario*/) {
  return std::exchange(policy.retry.retry_after.enabled, true) ? Turned() : Knob::hints;
}

// Gives a time that would cut ordinary replies short the room for a slow one.
Turned outlast_replies(Duration& time, const Scenario& scenario, Knob knob) {
  if (time >= 2 * scenario.reply_time) return std::nullopt;
  time = rounded_up(2 * scenario.reply_time);
  return knob;
}

Turned let_attempts_finish(Contender& policy, const Scenario& scenario) {
  return policy.attempt_timeout ? outlast_replies(*policy.attempt_timeout, scenario, Knob::attempt_timeout)
                                : Turned();
}

Turned hedge_later(Contender& policy, const Scenario& scenario) {
  return policy.retry.hedge ? outlast_replies(policy.retry.hedge->after, scenario, Knob::hedge) : Turned();
}

Turned throttle(Contender& policy, const Scenario& /*scenario*/) {
  if (policy.retry.throttle) return std::nullopt;
  policy.retry.throttle = policy.inherited_throttle.value_or(ThrottleSettings{});
  return Knob::throttle;
}

Turned learn_concurrency(Contender& policy, const Scenario& scenario) {
  if (scenario.workers == 0 || (policy.concurrency && policy.concurrency->limit <= scenario.workers))
    return std::nullopt;
  if (!policy.concurrency) policy.concurrency.emplace();
  policy.concurrency->limit.reset();
  return Knob::concurrency;
}

Turned state_concurrency(Contender& policy, const Scenario& scenario) {
  if (scenario.workers == 0 ||
      (policy.concurrency && policy.concurrency->limit.value_or(SIZE_MAX) <= scenario.workers))
    return std::nullopt;
  if (!policy.concurrency) policy.concurrency.emplace();
  policy.concurrency->limit = scenario.workers;
  return Knob::concurrency;
}

Turned learn_rate(Contender& policy, const Scenario& scenario) {
  if (policy.rate_limit || scenario.failure != FailureKind::rate_limit) return std::nullopt;
  policy.rate_limit.emplace();
  return Knob::rate_limit;
}

Turned balance_by_load(Contender& policy, const Scenario& scenario) {
  if (!scenario.needs_replicas || policy.balancing.balance == Balance::least_loaded) return std::nullopt;
  policy.balancing.balance = Balance::least_loaded;
  return Knob::balance;
}

Turned eject(Contender& policy, const Scenario& scenario) {
  if (!scenario.needs_replicas || policy.balancing.eject) return std::nullopt;
  policy.balancing.eject.emplace();
  return Knob::eject;
}

Turned try_more(Contender& policy) {
  if (policy.retry.attempts >= most_advised_attempts || policy.fails_at_once()) return std::nullopt;
  policy.retry.attempts = std::min(2 * policy.retry.attempts, most_advised_attempts);
  return Knob::attempts;
}

Turned retry_the_failure(Contender& policy, const Scenario& scenario) {
  std::vector<Matcher>& matchers = policy.retry.retry_on;
  if (std::ranges::count(matchers, scenario.failure, &Matcher::kind) > 0) return std::nullopt;
  matchers.push_back({.kind = scenario.failure});
  return Knob::retry_on;
}

// Past a retry for each request, a throttle would protect little.
Turned loosen(ThrottleSettings& settings) {
  if (settings.ratio >= 1) return std::nullopt;
  settings.ratio = std::clamp(2 * settings.ratio, ThrottleSettings{}.ratio, 1.0);
  return Knob::throttle;
}

}  // namespace

std::span<const Remedy> approaches() {
  static constexpr auto all =
      std::to_array<Remedy>({hold, probe_sooner, learn_rate, learn_concurrency, state_concurrency, eject,
                             balance_by_load, follow_hints, allow_longer_hints, fit_delays, wait_longer,
                             let_attempts_finish, hedge_later, throttle});
  return all;
}

std::optional<Knob> ease(Stop stop, Contender& policy, const Scenario& scenario) {
  // An attempt that is always cut short ends requests for all kinds of reasons.
  if (const Turned knob = let_attempts_finish(policy, scenario)) return knob;
  auto& circuit = policy.circuit_breaker;
  switch (stop) {
    case Stop::attempts: return try_more(policy);
    case Stop::not_retryable: return retry_the_failure(policy, scenario);
    case Stop::retry_after_too_long: return allow_longer_hints(policy, scenario);
    case Stop::throttled: return loosen(*policy.retry.throttle);
    case Stop::retry_budget:
      return policy.retry.retry_budget ? extend(*policy.retry.retry_budget, scenario, Knob::retry_budget)
                                       : Turned();
    case Stop::deadline:
      return policy.total_timeout ? extend(*policy.total_timeout, scenario, Knob::total_timeout) : Turned();
    case Stop::circuit_open:
      if (!circuit || !circuit->hold) return hold(policy, scenario);
      if (policy.total_timeout && *policy.total_timeout <= circuit->max_hold)
        return extend(*policy.total_timeout, scenario, Knob::total_timeout);
      return widen(circuit->max_held, circuit->max_hold, scenario, Knob::circuit);
    case Stop::overloaded:
      return widen(policy.concurrency->max_queued, policy.concurrency->max_wait, scenario, Knob::concurrency);
    case Stop::rate_limited:
      if (policy.total_timeout && *policy.total_timeout <= policy.rate_limit->max_wait)
        return extend(*policy.total_timeout, scenario, Knob::total_timeout);
      return widen(policy.rate_limit->max_queued, policy.rate_limit->max_wait, scenario, Knob::rate_limit);
    default: return std::nullopt;
  }
}

void copy_setting(Knob knob, Contender& policy, const Contender& original) {
  switch (knob) {
    case Knob::attempts: policy.retry.attempts = original.retry.attempts; break;
    case Knob::delays: policy.retry.backoff = original.retry.backoff; break;
    case Knob::hints: policy.retry.retry_after = original.retry.retry_after; break;
    case Knob::retry_on: policy.retry.retry_on = original.retry.retry_on; break;
    case Knob::retry_budget: policy.retry.retry_budget = original.retry.retry_budget; break;
    case Knob::throttle: policy.retry.throttle = original.retry.throttle; break;
    case Knob::hedge: policy.retry.hedge = original.retry.hedge; break;
    case Knob::circuit: policy.circuit_breaker = original.circuit_breaker; break;
    case Knob::attempt_timeout: policy.attempt_timeout = original.attempt_timeout; break;
    case Knob::total_timeout: policy.total_timeout = original.total_timeout; break;
    case Knob::concurrency: policy.concurrency = original.concurrency; break;
    case Knob::rate_limit: policy.rate_limit = original.rate_limit; break;
    case Knob::balance: policy.balancing.balance = original.balancing.balance; break;
    case Knob::eject: policy.balancing.eject = original.balancing.eject; break;
  }
}

}  // namespace retry_proxy::cli
