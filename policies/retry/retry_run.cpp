#include "policies/retry/retry_run.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

constexpr Duration short_hint{1'000};

}  // namespace

RetryRun::RetryRun(const RetryPolicy& policy, bool always_resendable, TimePoint deadline)
    : policy_(&policy),
      deadline_(deadline),
      previous_wait_(policy.backoff.initial_delay),
      always_resendable_(always_resendable) {}

Decision RetryRun::after_failure(const Outcome& outcome, const Circumstances& circumstances,
                                 const Draw& draw) {
  const bool is_excused = circumstances.excuse != Excuse::none;
  if (!is_excused) ++spent_;
  if (const auto stop = reason_not_to_retry(outcome, circumstances)) return {.stop = stop};

  const Decision decision = is_excused ? choose_excused_wait(circumstances.excuse, outcome.hint, draw)
                                       : choose_wait(outcome.hint, draw);
  if (outcome.hint) shortest_hint_ = std::min(shortest_hint_, *outcome.hint);
  if (circumstances.now + decision.wait > circumstances.end_of_patience)
    return {.stop = Stop::retry_budget, .wait = decision.wait, .is_out_of_patience = true};
  if (const auto stop = reason_not_to_wait(decision.wait, circumstances)) return {.stop = stop};
  if (!is_excused) waited_ = std::min(waited_ + decision.wait, longest_duration);
  return decision;
}

bool RetryRun::doubts(Duration hint) const {
  // Hints that count down to the end of an outage may finish with a short one and then a zero.
  if (hint == Duration{0}) return shortest_hint_ == Duration{0};
  return hint < short_hint && shortest_hint_ < short_hint;
}

Excuse RetryRun::accept(Excuse offered, const Outcome& outcome) const {
  // An upstream that keeps saying "in a moment" is not down, and gets no more attempts than backoff makes.
  if (outcome.hint && doubts(*outcome.hint)) return Excuse::none;
  // Nor must a request that always fails be taken for an overshoot for ever.
  if (offered == Excuse::misjudged) return allowed() > 1 ? offered : Excuse::none;
  return offered == Excuse::overshoot && overshoots_ >= allowed() ? Excuse::none : offered;
}

bool RetryRun::may_hedge(int racing) const {
  const int most = policy_->hedge ? policy_->hedge->max : 1;
  return always_resendable_ && racing <= most && racing < allowed() - spent_;
}

void RetryRun::count_raced_attempt() { ++spent_; }

std::optional<Stop> RetryRun::reason_not_to_retry(const Outcome& outcome,
                                                  const Circumstances& circumstances) const {
  if (outcome.fails_over) return Stop::not_retryable;
  if (outcome.vetoed) return Stop::upstream_said_no;
  if (!outcome.retryable) return Stop::not_retryable;
  if (outcome.later_retries == LaterRetries::spent) return Stop::already_retried;
  if (circumstances.excuse == Excuse::none && spent_ >= allowed())
    return is_retry_ ? Stop::already_retried : Stop::attempts;
  if (!always_resendable_ && outcome.reach == Reach::perhaps_processed) return Stop::not_idempotent;
  if (!circumstances.body_replayable) return Stop::body_too_large;
  if (!circumstances.client_present) return Stop::client_gone;
  if (policy_->retry_after.give_up_over_max && outcome.hint > policy_->backoff.max_delay) {
    return Stop::retry_after_too_long;
  }
  return std::nullopt;
}

std::optional<Stop> RetryRun::reason_not_to_wait(Duration wait, const Circumstances& circumstances) const {
  const bool counts = circumstances.excuse == Excuse::none;
  if (counts && policy_->retry_budget && waited_ + wait > *policy_->retry_budget) return Stop::retry_budget;
  const TimePoint end = circumstances.now + wait;
  if (end > deadline_) return Stop::deadline;
  if (end > circumstances.drain_deadline) return Stop::draining;
  if (counts && circumstances.throttle_allows && !circumstances.throttle_allows()) return Stop::throttled;
  return std::nullopt;
}

Decision RetryRun::choose_wait(std::optional<Duration> hint, const Draw& draw) {
  if (!hint || doubts(*hint)) {
    previous_wait_ = backoff_wait(policy_->backoff, spent_, previous_wait_, draw);
    if (!hint || previous_wait_ >= *hint) return {.wait = previous_wait_};
  }
  return {.wait = hinted_wait(*policy_, *hint, draw), .hinted = true};
}

Decision RetryRun::choose_excused_wait(Excuse excuse, std::optional<Duration> hint, const Draw& draw) {
  if (excuse == Excuse::overshoot) ++overshoots_;
  // It backs off, so that a request which is refused for its own sake holds up no others. Without jitter it
  // could come back at the spent end of each of the provider's windows.
  if (excuse == Excuse::misjudged && !hint) {
    const Duration wait = curve_wait(policy_->backoff, 1);
    return {.wait = draw(wait / 2, wait)};
  }
  // The table of pauses is bounded, so the request keeps its own hint.
  if (hint) return {.wait = std::min(*hint, policy_->backoff.max_delay), .hinted = true};
  if (excuse == Excuse::probe || (excuse == Excuse::overshoot && overshoots_ == 1)) return {};
  // A short backoff soon finds another endpoint, or a free place. After that it goes at the pace of a probe.
  const Duration pace = holding_circuit_defaults.timeout;
  if (excused_waits_ >= policy_->attempts) return {.wait = pace};
  return {.wait = std::min(backoff_wait(policy_->backoff, ++excused_waits_, previous_wait_, draw), pace)};
}

}  // namespace retry_proxy
