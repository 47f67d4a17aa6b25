#include <algorithm>

#include "policies/admission/concurrency.hpp"
#include "policies/admission/target.hpp"
#include "policies/quota/quotas.hpp"
#include "policies/retry/request_run.hpp"

// The way of a RequestRun to each attempt: past its route's gates, then its caller's rate limit, then the
// upstream's concurrency limit.
namespace retry_proxy {

std::optional<Action> RequestRun::step(Applying& state, TimePoint now) {
  if (now >= leg_.deadlines.client) return stop(Stop::deadline, now);
  if (fail_over_ && fail_over_->arrive() && can_hand_over(requester_.alternative(), now)) {
    fail_over_->choose_way(now);
    if (fail_over_->took_detour()) return leave_early(Stop::circuit_open, now);
  }
  if (const auto pass = pass_if_calm(now)) return seek_turn(*pass, state.hold_began, now);
  state_ = Held{state.hold_began, std::make_unique<Seat>(Seat{applicant(), requester_.waker()})};
  Held& held = std::get<Held>(state_);
  return act_on(leg_.target->queue().join(*held.seat, now), held, now);
}

std::optional<Action> RequestRun::step(Held& state, TimePoint now) {
  return act_on(leg_.target->queue().check(*state.seat, now), state, now);
}

std::optional<Action> RequestRun::act_on(const AdmissionQueue::Standing& standing, Held& held,
                                         TimePoint now) {
  held.hold_began = std::max(held.hold_began, standing.wait_counts_from);
  if (standing.pass) return seek_turn(*standing.pass, held.hold_began, now);
  // Turns kept through a hold would all be used together at its end.
  ticket_.give_back(leg_, now);
  const Stop refusal = standing.patience.refusal;
  if (standing.is_refused) {
    const bool has_left = (failures_ > 0 || held.hold_began != never) && !requester_.is_present(true);
    return stop(has_left ? Stop::client_gone : refusal, now, standing.shut_until);
  }
  held.hold_began = std::min(held.hold_began, now);
  const TimePoint limit = std::min(held.hold_began + standing.patience.max_wait, leg_.deadlines.for_waits());
  const TimePoint drain_deadline = requester_.drain_deadline();
  if (!requester_.is_present(false)) return stop(Stop::client_gone, now);
  if (now >= limit) return stop(refusal, now);
  // An answer at the SDK's own deadline would come too late to be heard, and the SDK would send again.
  if (standing.shut_until > leg_.deadlines.sdk) return stop(refusal, now, standing.shut_until);
  const TimePoint leave_at = end_of_patience(Awaited::recovery, now);
  if (now >= leave_at || standing.shut_until > leave_at)
    return leave_early(refusal, now, standing.shut_until);
  if (now >= drain_deadline || standing.shut_until > drain_deadline) return stop(Stop::draining, now);
  return Hold{std::min({limit, leave_at, drain_deadline, standing.check_again_at})};
}

std::optional<Action> RequestRun::seek_turn(const Pass& pass, TimePoint hold_began, TimePoint now) {
  if (leg_.quotas == nullptr || ticket_.has_turn_or_takes_one(leg_, now))
    return seek_slot(pass, hold_began, now);
  report(pass, unused_pass, now);
  const Applicant asking = QuotaTicket::applicant(leg_, id_, failures_);
  const auto [turn, max_wait] = leg_.quotas->forecast(asking, now);
  if (turn > std::min(ticket_.waiting_since(now) + max_wait, leg_.deadlines.for_waits()))
    return stop(Stop::rate_limited, now, turn);
  if (turn > end_of_patience(Awaited::room, now)) return leave_early(Stop::rate_limited, now, turn);
  Paced& paced =
      state_.emplace<Paced>(Paced{hold_began, std::make_unique<Seat>(Seat{asking, requester_.waker()})});
  AdmissionQueue::Standing standing = leg_.quotas->queue().join(*paced.seat, now);
  if (standing.is_refused) standing.shut_until = turn;
  return act_on(standing, paced, now);
}

std::optional<Action> RequestRun::step(Paced& state, TimePoint now) {
  return act_on(leg_.quotas->queue().check(*state.seat, now), state, now);
}

std::optional<Action> RequestRun::act_on(const AdmissionQueue::Standing& standing, Paced& paced,
                                         TimePoint now) {
  if (standing.pass) {
    ticket_.take(*standing.pass);
    state_ = Applying{paced.hold_began};
    return std::nullopt;
  }
  if (!requester_.is_present(false)) return stop(Stop::client_gone, now);
  const TimePoint limit =
      std::min(ticket_.waiting_since(now) + standing.patience.max_wait, leg_.deadlines.for_waits());
  if (standing.is_refused || now >= limit || standing.shut_until > limit)
    return stop(Stop::rate_limited, now, standing.shut_until);
  const TimePoint leave_at = end_of_patience(Awaited::room, now);
  if (now >= leave_at || standing.shut_until > leave_at)
    return leave_early(Stop::rate_limited, now, standing.shut_until);
  const TimePoint drain_deadline = requester_.drain_deadline();
  if (now >= drain_deadline || standing.shut_until > drain_deadline) return stop(Stop::draining, now);
  return Hold{std::min({limit, leave_at, drain_deadline, standing.check_again_at}), Hold::By::quota};
}

std::optional<Action> RequestRun::seek_slot(const Pass& pass, TimePoint hold_began, TimePoint now) {
  if (const auto slot = take_free_slot(now))
    return begin_race({.pass = pass, .slot = *slot}, hold_began,
                      failures_ > 0 || hold_began != never || ticket_.has_waited(), now);
  ticket_.delay(leg_, now);
  const TimePoint shut_until =
      leg_.target != nullptr ? leg_.target->queue().shut_until(applicant(), now) : at_once;
  auto place = std::make_unique<Queued::Place>(
      Queued::Place{{slot_applicant(now), requester_.waker()}, pass, shut_until});
  Queued& queued = state_.emplace<Queued>(Queued{hold_began, std::move(place)});
  return act_on(leg_.concurrency->queue().join(queued.place->seat, now), queued, now);
}

std::optional<Action> RequestRun::step(Queued& state, TimePoint now) {
  // A pause or an open circuit that came meanwhile binds this request too, though it has a pass.
  Target* const target = leg_.target;
  if (target == nullptr || (!target->is_paused() && target->queue().shut_until(applicant(), now) <=
                                                        std::max(state.place->shut_until, now)))
    return act_on(leg_.concurrency->queue().check(state.place->seat, now), state, now);
  return apply_again(state.hold_began, now);
}

std::optional<Action> RequestRun::act_on(const AdmissionQueue::Standing& standing, Queued& queued,
                                         TimePoint now) {
  const TimePoint hold_began = queued.hold_began;
  if (standing.pass)
    return begin_race({.pass = queued.place->pass, .slot = standing.pass->tick}, hold_began, true, now);
  if (!requester_.is_present(false)) return stop(Stop::client_gone, now);
  const TimePoint drain_deadline = requester_.drain_deadline();
  if (now >= drain_deadline) return stop(Stop::draining, now);

  // An outage's backlog is far longer than max_wait allows for, and was promised max_hold.
  const TimePoint promised =
      hold_began == never ? at_once : hold_began + leg_.max_hold.value_or(holding_circuit_defaults.max_hold);
  const TimePoint limit =
      std::min(std::max(queued.place->seat.applicant.id.arrived + standing.patience.max_wait, promised),
               leg_.deadlines.for_waits() - standing.reply_time);
  const TimePoint leave_at = end_of_patience(Awaited::room, now);
  if (now >= leave_at) return leave_early(Stop::overloaded, now);
  if (now < limit && !standing.is_refused)
    return Hold{std::min({limit, leave_at, drain_deadline, standing.check_again_at}), Hold::By::concurrency};
  const TimePoint next_try = now + holding_circuit_defaults.timeout;
  if (next_try >= std::min(limit, promised)) return stop(Stop::overloaded, now);
  if (next_try >= leave_at) return leave_early(Stop::overloaded, now);
  cancel(now);
  state_ = BackingOff{next_try, hold_began};
  return std::nullopt;
}

}  // namespace retry_proxy
