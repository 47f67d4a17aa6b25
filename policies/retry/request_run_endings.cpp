#include <algorithm>

#include "policies/retry/request_run.hpp"

// How a RequestRun leaves a leg that has failed it: to on_failure if that is safe, and otherwise to the
// client.
namespace retry_proxy {

std::nullopt_t RequestRun::stop(Stop reason, TimePoint now, TimePoint shut_until) {
  const bool is_interrupted = reason == Stop::client_gone || reason == Stop::draining;
  const bool is_at_limit = reason == Stop::overloaded || reason == Stop::rate_limited;
  const bool was_held = std::holds_alternative<Held>(state_);
  const bool was_refused = reason == Stop::circuit_open || is_at_limit || (was_held && !is_interrupted);
  cancel(now);
  if (!is_interrupted && (was_refused || last_.retryable || last_.fails_over)) on_alternative_failure(now);
  // A fallback upstream that cannot be reached leaves the request as it had ended before.
  if (leg_.otherwise) {
    if (is_at_limit) leg_.otherwise->fallback_refusal = reason;
    state_ = Over{*leg_.otherwise};
    return std::nullopt;
  }
  Deliver failure{reason, std::chrono::ceil<Duration>(std::max(shut_until, now) - now), last_.ruled_out};
  if (fail_over_ && !is_interrupted && !is_at_limit) {
    fail_over_->on_giving_up(now);
    if (last_.fails_over) failure.fail_over = FailOverCause::failure;
    if (fail_over_->took_detour()) failure.fail_over = FailOverCause::detour;
  }
  state_ = Over{hand_over(failure, was_refused, now)};
  return std::nullopt;
}

std::nullopt_t RequestRun::stop_waiting(Stop reason, TimePoint now, TimePoint shut_until) {
  stop(reason, now, shut_until);
  if (auto* action = std::get_if<FallBack>(&std::get<Over>(state_).last))
    action->otherwise.fail_over = fail_over_->is_trial() ? FailOverCause::detour : FailOverCause::time;
  return std::nullopt;
}

void RequestRun::end_fallback(const AttemptEnd& end, TimePoint now) {
  const Outcome& outcome = end.outcome;
  Deliver& ending = *leg_.otherwise;
  // A request that skipped its own upstream has no other answer, so even a failure is better than ours.
  const bool skipped_upstream =
      ending.fail_over == FailOverCause::detour && ending.stop == Stop::circuit_open;
  ending.from_fallback = !outcome.failed || (skipped_upstream && end.status != 0);
  ending.fallback_may_have_acted =
      outcome.failed && !leg_.is_harmless && outcome.reach == Reach::perhaps_processed;
  if (outcome.retryable || outcome.fails_over) on_alternative_failure(now);
  state_ = Over{ending};
}

void RequestRun::on_alternative_failure(TimePoint now) {
  if (left_behind_) left_behind_->on_alternative_failure(now);
}

void RequestRun::on_command_failure(TimePoint now) {
  if (fail_over_) fail_over_->on_alternative_failure(now);
}

Action RequestRun::hand_over(Deliver failure, bool was_refused, TimePoint now) const {
  const bool applies = was_refused || last_.fails_over || (last_.invites_retry() && !last_.echo);
  if (is_committed_ || !applies || !requester_.is_present(false)) return failure;
  const Alternative alternative = requester_.alternative();
  failure.skipped_fallback = could_repeat_effect(alternative);
  return can_hand_over(alternative, now) ? Action(FallBack{alternative.kind, failure}) : failure;
}

bool RequestRun::could_repeat_effect(const Alternative& alternative) const {
  return alternative.kind > Handover::response && may_have_acted_ && !alternative.knows_repeat;
}

bool RequestRun::can_hand_over(const Alternative& alternative, TimePoint now) const {
  if (alternative.kind <= Handover::response) return alternative.kind == Handover::response;
  return !could_repeat_effect(alternative) && now < leg_.deadlines.client &&
         requester_.can_resend(last_.reach != Reach::not_sent);
}

TimePoint RequestRun::end_of_patience(Awaited awaited, TimePoint now) const {
  const TimePoint at = fail_over_ ? fail_over_->limit(awaited) : never;
  // A request that can go nowhere else is better served by waiting on, and so is an echo.
  return at != never && !last_.echo && can_hand_over(requester_.alternative(), now) ? at : never;
}

TimePoint RequestRun::latest_end_of_wait(TimePoint now) const {
  return std::min(leg_.deadlines.for_waits(), end_of_patience(Awaited::room, now));
}

}  // namespace retry_proxy
