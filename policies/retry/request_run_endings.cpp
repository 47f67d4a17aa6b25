#include <algorithm>

#include "policies/retry/request_run.hpp"

// How a RequestRun leaves a leg that has failed it: to on_failure if that is safe, and otherwise to the
// client.
namespace retry_proxy {

std::nullopt_t RequestRun::stop(Stop reason, TimePoint now, TimePoint shut_until, FailOverCause cause) {
  const bool is_interrupted = reason == Stop::client_gone || reason == Stop::draining;
  const bool is_at_limit = reason == Stop::overloaded || reason == Stop::rate_limited;
  const bool was_held = std::holds_alternative<Held>(state_);
  const bool was_refused = reason == Stop::circuit_open || is_at_limit || (was_held && !is_interrupted);
  cancel(now);
  if (is_interrupted) left_behind_.reset();
  // A fallback upstream that cannot be reached leaves the request as it had ended before.
  if (leg_.otherwise) {
    if (is_at_limit) leg_.otherwise->fallback_refusal = reason;
    state_ = Over{go_back_or(*leg_.otherwise, now)};
    return std::nullopt;
  }
  if (fail_over_ && !is_interrupted && !is_at_limit) {
    fail_over_->on_giving_up(requester_.alternative().kind, now);
    if (last_.fails_over) cause = FailOverCause::failure;
  }
  const Duration retry_after = std::chrono::ceil<Duration>(std::max(shut_until, now) - now);
  const Deliver failure{
      .stop = reason, .retry_after = retry_after, .ruled_out = last_.ruled_out, .fail_over = cause};
  state_ = Over{hand_over(failure, was_refused, now)};
  return std::nullopt;
}

std::nullopt_t RequestRun::leave_early(Stop reason, TimePoint now, TimePoint next_attempt) {
  const bool is_detour = fail_over_->took_detour() || fail_over_->is_trial();
  const TimePoint latest = std::min(fail_over_->limit(Awaited::room), leg_.deadlines.for_waits());
  if (is_detour && !left_behind_ && next_attempt <= latest && now < latest)
    fail_over_->keep_way_back(next_attempt);
  return stop(reason, now, next_attempt, is_detour ? FailOverCause::detour : FailOverCause::time);
}

void RequestRun::end_fallback(const AttemptEnd& end, TimePoint now) {
  last_ = end.outcome;
  Deliver& ending = *leg_.otherwise;
  // A request that skipped its own upstream has no other answer, so even a failure is better than ours.
  const bool skipped_upstream =
      ending.fail_over == FailOverCause::detour && ending.stop == Stop::circuit_open;
  ending.from_fallback = !last_.failed || (skipped_upstream && end.status != 0);
  ending.fallback_may_have_acted =
      last_.failed && !leg_.is_harmless && last_.reach == Reach::perhaps_processed;
  state_ = Over{last_.failed ? go_back_or(ending, now) : ending};
}

Action RequestRun::go_back_or(const Deliver& failure, TimePoint now) const {
  const bool may_go_back = left_behind_ && !is_committed_ && !failure.fallback_may_have_acted &&
                           requester_.is_present(false) && can_hand_over({Handover::route}, now);
  return may_go_back ? Action(GoBack{failure}) : failure;
}

void RequestRun::go_back(const Leg& leg, TimePoint now) {
  // A fallback's try is not counted among the request's attempts.
  if (leg_.otherwise && sent_ >= first_of_leg_) --sent_;
  enter(leg, now);
  fail_over_ = std::move(left_behind_);
  if (fail_over_->has_failed()) {
    retries_.count_raced_attempt();
    ++failures_;
    first_of_leg_ = 0;
  }
  state_ = BackingOff{fail_over_->come_back(now)};
}

Action RequestRun::hand_over(Deliver failure, bool was_refused, TimePoint now) const {
  const bool applies = was_refused || last_.fails_over || (last_.invites_retry() && !last_.echo);
  if (is_committed_ || !applies || !requester_.is_present(false)) return go_back_or(failure, now);
  const Alternative alternative = requester_.alternative();
  failure.skipped_fallback = could_repeat_effect(alternative);
  if (!can_hand_over(alternative, now)) return go_back_or(failure, now);
  return FallBack{alternative.kind, failure, fail_over_ && fail_over_->has_way_back()};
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
