#include "policies/retry/request_run.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "policies/admission/concurrency.hpp"
#include "policies/admission/target.hpp"
#include "policies/quota/quotas.hpp"
#include "policies/retry/attempt_reports.hpp"

namespace retry_proxy {

RequestRun::RequestRun(Requester& requester, RequestId id, const Leg& first, TimePoint now, std::size_t lane)
    : requester_(requester), id_(id), lane_(lane), retries_(*first.policy, false), state_(Over{}) {
  enter(first, now);
  // The earlier layer's own attempts had this key, and may have run at this upstream.
  may_have_acted_ = first.is_retry && first.has_key && !first.is_harmless;
}

RequestRun::~RequestRun() {
  assert(!std::holds_alternative<Held>(state_) && !std::holds_alternative<Queued>(state_) &&
         !std::holds_alternative<Paced>(state_) && !std::holds_alternative<Racing>(state_));
}

void RequestRun::enter(const Leg& leg, TimePoint now) {
  assert(std::holds_alternative<Over>(state_) && !is_committed_);
  leg_ = leg;
  retries_ = RetryRun(*leg.policy, leg.always_resendable(), leg.deadlines.for_waits());
  retries_.set_already_retried(leg.is_retry);
  if (fail_over_ && fail_over_->has_way_back()) left_behind_ = std::move(fail_over_);
  fail_over_.reset();
  if (leg.policy->fails_over() && !leg.otherwise) fail_over_ = std::make_unique<FailOver>(leg, now);
  last_ = {.reach = Reach::not_sent};
  failures_ = 0;
  first_of_leg_ = sent_ + 1;
  ticket_ = {};
  may_be_running_ = may_be_running_ && leg.is_same_origin;
  if (leg.target != nullptr && leg.policy->throttle) leg.target->throttle().count_request(lane_, now);
  state_ = Applying{};
}

bool RequestRun::may_follow(bool knows_repeat) const {
  const bool is_between_attempts =
      !std::holds_alternative<Racing>(state_) && !std::holds_alternative<Over>(state_);
  return is_between_attempts && !is_committed_ && !leg_.otherwise && (!may_have_acted_ || knows_repeat);
}

void RequestRun::follow(const Leg& leg, TimePoint now) {
  assert(may_follow(true));
  if (const auto* held = std::get_if<Held>(&state_)) apply_again(held->hold_began, now);
  if (const auto* paced = std::get_if<Paced>(&state_)) apply_again(paced->hold_began, now);
  if (const auto* queued = std::get_if<Queued>(&state_)) apply_again(queued->hold_began, now);
  leg_.deadlines = std::exchange(leg_, leg).deadlines;
  retries_.change_policy(*leg.policy, leg.always_resendable());
  retries_.set_already_retried(leg.is_retry);
  if (!leg.policy->fails_over()) {
    fail_over_.reset();
  } else if (fail_over_) {
    fail_over_->follow(leg);
  } else {
    fail_over_ = std::make_unique<FailOver>(leg, now);
  }
  may_be_running_ = may_be_running_ && leg.is_same_origin;
}

std::nullopt_t RequestRun::apply_again(TimePoint hold_began, TimePoint now) {
  cancel(now);
  state_ = Applying{hold_began};
  return std::nullopt;
}

void RequestRun::cancel(TimePoint now) {
  if (const auto* paced = std::get_if<Paced>(&state_)) leg_.quotas->queue().leave(*paced->seat, now);
  if (leg_.quotas != nullptr) ticket_.give_back(leg_, now);
  if (const auto* held = std::get_if<Held>(&state_)) leg_.target->queue().leave(*held->seat, now);
  if (const auto* queued = std::get_if<Queued>(&state_)) {
    leg_.concurrency->queue().leave(queued->place->seat, now);
    report(queued->place->pass, unused_pass, now);
  }
  if (const auto* race = std::get_if<Racing>(&state_)) {
    for (const auto& [number, pass, slot, turn] : race->attempts) {
      report(pass, {AttemptReport::Kind::abandoned}, now);
      const AttemptReport cut{.kind = AttemptReport::Kind::abandoned,
                              .was_sent = requester_.has_sent(number)};
      free_slot(slot, requester_.is_injected(number) ? unused_pass : cut, now);
      QuotaTicket::report(leg_, applicant(), turn, cut, now);
      retries_.count_raced_attempt();
    }
    if (fail_over_) fail_over_->on_race_end(now);
  }
  state_ = Over{Deliver{}};
}

Action RequestRun::advance(TimePoint now) {
  while (true) {
    if (auto action = std::visit([&](auto& state) { return step(state, now); }, state_)) return *action;
  }
}

std::optional<Action> RequestRun::begin_race(const Runner& runner, TimePoint hold_began, bool has_waited,
                                             TimePoint now) {
  Racing& race = state_.emplace<Racing>(Racing{hold_began});
  if (fail_over_) fail_over_->on_race_begin(now);
  if (!has_waited || requester_.is_present(true)) return send(race, runner, now);
  give_back(runner, now);
  return stop(Stop::client_gone, now);
}

Send RequestRun::send(Racing& race, Runner runner, TimePoint now) {
  const auto& hedge = leg_.policy->hedge;
  race.hedge_at = hedge && !leg_.otherwise ? now + hedge->after : never;
  runner.number = ++sent_;
  if (leg_.quotas != nullptr) runner.turn = ticket_.use(leg_, now);
  race.attempts.push_back(runner);
  const bool is_hedge = race.attempts.size() > 1;
  return {sent_, is_hedge, leg_.always_resendable(), failures_ == 0 && !is_hedge};
}

void RequestRun::cover(TimePoint when) {
  auto* const race = std::get_if<Racing>(&state_);
  if (race == nullptr || race->has_failure || leg_.otherwise) return;
  race->hedge_at = std::min(race->hedge_at, when);
}

void RequestRun::write_off(int number, TimePoint now) {
  auto* const race = std::get_if<Racing>(&state_);
  if (race == nullptr) return;
  for (Runner& runner : race->attempts) {
    if (runner.number == number) free_slot(std::exchange(runner.slot, 0), unused_pass, now);
  }
}

std::optional<Action> RequestRun::step(Racing& state, TimePoint now) {
  if (leg_.concurrency != nullptr) watch_client(state, now);
  if (now < state.hedge_at) return Wait{state.hedge_at};
  if (!requester_.can_race()) return Wait{};
  state.hedge_at = never;
  if (!retries_.may_hedge(static_cast<int>(state.attempts.size()))) return Wait{};
  // A hedge adds load, so it goes only to an upstream that is well.
  const std::optional<Pass> pass =
      leg_.target != nullptr ? leg_.target->queue().pass_if_well(applicant(), now) : Pass{};
  if (!pass) return Wait{};
  const std::optional<std::uint64_t> slot = take_free_slot(now);
  const Runner hedge{.pass = *pass, .slot = slot.value_or(0)};
  if (slot && requester_.is_present(true) && ticket_.has_turn_or_takes_one(leg_, now) && throttle_allows(now))
    return send(state, hedge, now);
  give_back(hedge, now);
  return Wait{};
}

std::optional<Action> RequestRun::step(BackingOff& state, TimePoint now) {
  if (!requester_.is_present(false)) return stop(Stop::client_gone, now);
  if (state.until > requester_.drain_deadline()) return stop(Stop::draining, now);
  const bool is_held = state.hold_began != never;
  const TimePoint limit = is_held ? expiry(state.hold_began, leg_.max_hold) : never;
  if (now >= limit) return stop(Stop::circuit_open, now, last_.hint ? state.until : at_once);
  if (now < state.until) return is_held ? Action(Hold{std::min(state.until, limit)}) : Wait{state.until};
  state_ = Applying{state.hold_began};
  return std::nullopt;
}

bool RequestRun::take_free_resend(bool was_sent, bool was_sent_on) {
  constexpr int most_times_sent_on = 32;
  const bool is_safe = (leg_.always_resendable() || !was_sent) && requester_.can_resend(was_sent);
  if (!is_safe || !requester_.is_present(false)) return false;
  if (was_sent_on && times_sent_on_ < most_times_sent_on) {
    ++times_sent_on_;
  } else if (std::exchange(had_free_resend_, true)) {
    return false;
  }
  if (was_sent) note_sent(true);
  return true;
}

Judgement RequestRun::on_attempt_end(const AttemptEnd& end, TimePoint now) {
  auto& race = std::get<Racing>(state_);
  const auto ended = std::ranges::find(race.attempts, end.number, &Runner::number);
  assert(ended != race.attempts.end());
  const Pass pass = ended->pass;
  Excuse excuse = Excuse::none;
  if (ended->turn != never)
    excuse = QuotaTicket::report(leg_, applicant(), ended->turn, quota_report_of(end, *leg_.policy), now);
  free_slot(ended->slot, slot_report_of(end), now);
  race.attempts.erase(ended);
  if (end.client_stalled) left_behind_.reset();
  if (leg_.otherwise) {
    end_fallback(end, now);
    return {};
  }

  const Outcome outcome = outcome_of(end);
  if (outcome.failed) note_failure(outcome);
  if (fail_over_ && shows_upstream(end, outcome, now)) fail_over_->on_attempt_end(end, outcome, now);
  const AttemptReport result = with_symptom(report_of(end, outcome, now), end);
  // A rival may be having the request's effect, so a failure in fail_over_on waits for it to end.
  const bool is_decisive = end.status != 0 && !outcome.retryable && !outcome.echo && !outcome.fails_over;
  if (!is_decisive && !race.attempts.empty()) {
    // The breaker judges a race by its last attempt, but a hint cannot wait for that.
    report(pass, with_symptom({AttemptReport::Kind::abandoned, result.hint}, end), now);
    set_aside(race, outcome, now);
    return {.ends_race = false, .is_echo = outcome.echo};
  }

  excuse = std::max(excuse, report(pass, result, now));
  if (leg_.max_hold && !result.was_sent && !is_committed_) excuse = std::max(excuse, Excuse::not_sent);
  last_ = outcome;
  last_.vetoed = last_.vetoed || race.vetoed;
  if (race.is_spent_later) last_.later_retries = LaterRetries::spent;
  if (race.hint_ends > now)
    last_.hint =
        std::max(last_.hint.value_or(Duration{0}), std::chrono::ceil<Duration>(race.hint_ends - now));
  excuse = retries_.accept(excuse, last_);
  Judgement judgement{.is_echo = outcome.echo, .excuse = excuse};
  const TimePoint hold_began = race.hold_began;
  cancel(now);
  if (!outcome.failed) {
    if (leg_.max_hold) leg_.target->note_served(leg_.caller);
    judgement.is_recovery = failures_ > 0 && !is_committed_;
  } else if (end.client_stalled) {
    last_.retryable = last_.fails_over = false;
    stop(Stop::not_retryable, now);
  } else if (end.status == 0 && now >= leg_.deadlines.for_attempts()) {
    stop(Stop::deadline, now);
  } else {
    judgement.retry = decide(excuse, hold_began, now);
  }
  return judgement;
}

// What an attempt's outcome means, given the attempts before and beside it.
Outcome RequestRun::outcome_of(const AttemptEnd& end) const {
  Outcome outcome = end.outcome;
  // A service that is still working on a key answers 409 to a repeat of it, which is no verdict on the
  // request. A hedge can overtake its rival, so the repeat may even be the attempt that left first.
  outcome.echo = end.status == 409 && leg_.has_key && (may_be_running_ || end.rival_in_flight);
  if (outcome.echo) outcome.retryable = !outcome.ruled_out;
  if (outcome.echo || is_committed_) outcome.fails_over = false;
  // Every attempt but the first bears the mark, so the later layers have left its retries to this one.
  if (outcome.later_retries == LaterRetries::unclear && end.number == first_of_leg_)
    outcome.later_retries = LaterRetries::spent;
  return outcome;
}

// One impatient or slow client must not open the circuit for all, nor must the proxy's own limits.
bool RequestRun::shows_upstream(const AttemptEnd& end, const Outcome& outcome, TimePoint now) const {
  if (outcome.echo || leg_.blames_deadline_for(outcome, end.status)) return false;
  return end.status != 0 || (!end.is_blameless && now < leg_.deadlines.client);
}

Judgement RequestRun::on_break(Fault fault, TimePoint now) {
  assert(std::holds_alternative<Over>(state_));
  is_committed_ = true;
  // The deadlines were for the response's head, which the client has.
  leg_.deadlines = {};
  retries_.lift_deadline();
  // Neither an earlier layer nor on_failure could finish this response.
  retries_.set_already_retried(false);
  fail_over_.reset();
  last_ = assess(*leg_.policy, {.fault = fault}, {});
  last_.fails_over = false;
  return {.retry = decide(Excuse::none, never, now)};
}

void RequestRun::note_failure(const Outcome& outcome) {
  // An upstream may ask for a keyed request again only because it would know the repeat.
  const bool relies_on_key = outcome.invited_back && leg_.has_key;
  if (outcome.reach == Reach::perhaps_processed || relies_on_key) note_sent(false);
  may_be_running_ = may_be_running_ || outcome.unfinished;
}

void RequestRun::note_sent(bool may_be_running) {
  may_have_acted_ = may_have_acted_ || !leg_.is_harmless;
  may_be_running_ = may_be_running_ || may_be_running;
}

// An attempt has failed while its rival may yet succeed.
void RequestRun::set_aside(Racing& race, const Outcome& outcome, TimePoint now) {
  retries_.count_raced_attempt();
  ++failures_;
  race.hedge_at = never;  // after a failure, more tries belong to the backoff
  race.has_failure = true;
  race.vetoed = race.vetoed || outcome.vetoed;
  race.is_spent_later = race.is_spent_later || outcome.later_retries == LaterRetries::spent;
  if (outcome.hint) race.hint_ends = std::max(race.hint_ends, now + *outcome.hint);
  // Its echo may still be on the way.
  if (!outcome.echo && (outcome.reach == Reach::perhaps_processed || outcome.invited_back)) note_sent(true);
}

AttemptReport RequestRun::report_of(const AttemptEnd& end, const Outcome& outcome, TimePoint now) const {
  using Kind = AttemptReport::Kind;
  if (!shows_upstream(end, outcome, now) || (end.status == 0 && !outcome.retryable)) return {Kind::abandoned};
  // One caller's empty account takes that caller round the upstream, and must not shut out the others.
  if (!outcome.retryable || (outcome.fails_over && outcome.label == "rate_limit")) return {Kind::success};
  // The rate limit deals with these, and one caller's quota must not open the circuit for another.
  if (leg_.quotas != nullptr && outcome.label == "rate_limit") return {Kind::abandoned};
  if (!outcome.hint) return {.kind = Kind::failure, .was_sent = outcome.reach != Reach::not_sent};
  // Short hints must not set a furious pace for all who wait.
  const Duration least = retries_.doubts(*outcome.hint) ? holding_circuit_defaults.timeout : Duration{0};
  return {.kind = Kind::failure,
          .hint = std::min(std::max(*outcome.hint, least), leg_.policy->backoff.max_delay),
          .is_rate_limit = outcome.label == "rate_limit"};
}

Excuse RequestRun::report(const Pass& pass, const AttemptReport& result, TimePoint now) const {
  return leg_.target != nullptr ? leg_.target->queue().report(pass, result, now) : Excuse::none;
}

std::optional<std::uint64_t> RequestRun::take_free_slot(TimePoint now) const {
  if (leg_.concurrency == nullptr) return 0;
  const std::optional<Pass> pass = leg_.concurrency->queue().pass_if_well(slot_applicant(now), now);
  return pass ? std::optional(pass->tick) : std::nullopt;
}

void RequestRun::free_slot(std::uint64_t slot, const AttemptReport& result, TimePoint now) const {
  if (slot != 0) leg_.concurrency->queue().report({.tick = slot}, result, now);
}

// An attempt outlives a client that has closed its side, as that may only have finished sending. A limit that
// took the late reply for a useful one would never learn that its queue is too long.
void RequestRun::watch_client(Racing& race, TimePoint now) {
  if (race.is_forsaken || requester_.is_present(false)) return;
  race.is_forsaken = true;
  for (const Runner& runner : race.attempts) {
    if (runner.slot != 0 && !requester_.is_injected(runner.number))
      leg_.concurrency->queue().report_forsaken({.tick = runner.slot}, now);
  }
}

void RequestRun::give_back(const Runner& runner, TimePoint now) {
  ticket_.give_back(leg_, now);
  report(runner.pass, unused_pass, now);
  free_slot(runner.slot, unused_pass, now);
}

std::optional<Decision> RequestRun::decide(Excuse excuse, TimePoint hold_began, TimePoint now) {
  ++failures_;
  const Circumstances circumstances{.now = now,
                                    .body_replayable = requester_.can_resend(last_.reach != Reach::not_sent),
                                    .client_present = requester_.is_present(false),
                                    .drain_deadline = requester_.drain_deadline(),
                                    .end_of_patience = end_of_patience(Awaited::recovery, now),
                                    .excuse = excuse,
                                    .throttle_allows = [this, now] { return throttle_allows(now); }};
  const Decision decision = retries_.after_failure(
      last_, circumstances, [this](Duration low, Duration high) { return requester_.draw(low, high); });
  if (decision.is_out_of_patience) return leave_early(*decision.stop, now, now + decision.wait);
  if (decision.stop) return stop(*decision.stop, now);
  state_ = BackingOff{now + decision.wait, is_part_of_hold(excuse) ? std::min(hold_began, now) : never};
  return decision;
}

std::optional<Pass> RequestRun::pass_if_calm(TimePoint now) const {
  return leg_.target != nullptr ? leg_.target->queue().pass_if_calm(applicant(), now) : Pass{};
}

bool RequestRun::throttle_allows(TimePoint now) const {
  return leg_.target == nullptr || !leg_.policy->throttle || leg_.target->throttle().try_retry(now);
}

}  // namespace retry_proxy
