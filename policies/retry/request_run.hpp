#pragma once

#include <memory>
#include <vector>

#include "policies/admission/queue.hpp"
#include "policies/retry/actions.hpp"
#include "policies/retry/fail_over.hpp"
#include "policies/retry/quota_ticket.hpp"

namespace retry_proxy {

// All the rules of one request: admission, attempts, hedges, probes, resumption and fallback. Events and the
// time go in and the next action comes out, so the proxy, the simulator and `explain` cannot disagree.
//
// Two things must stay true. A request that may have had an effect goes again only where a repeat is harmless
// or is recognised. Every pass and seat taken from a queue goes back, so a run that is not over must be
// cancelled before it is destroyed.
class RequestRun {
 public:
  // `lane` is the driver's thread, as its targets count them.
  RequestRun(Requester& requester, RequestId id, const Leg& first, TimePoint now, std::size_t lane = 0);
  ~RequestRun();

  // May be called at any time. It gives Send once for each attempt, and otherwise repeats itself.
  Action advance(TimePoint now);
  Judgement on_attempt_end(const AttemptEnd& end, TimePoint now);
  // The attempt just sent went to a doubtful endpoint. If it is unanswered by then, it gets a hedge, under
  // all of a hedge's rules except that the policy need not ask for one. Call advance() afterwards.
  void cover(TimePoint when);
  // The attempt is stuck at an endpoint that hangs. It gives up its slot, or a few such would shut out the
  // endpoints that work.
  void write_off(int number, TimePoint now);
  // The response that was delivered broke off, and the driver can ask for the rest.
  Judgement on_break(Fault fault, TimePoint now);
  // Whether an attempt whose pooled connection was dead may try a new one. A request is allowed that once,
  // and more often where the upstream itself has sent it on to another connection.
  bool take_free_resend(bool was_sent, bool was_sent_on = false);
  void cancel(TimePoint now);

  // After FallBack: starts afresh on the next route or the fallback upstream.
  void enter(const Leg& leg, TimePoint now);
  // After GoBack.
  void go_back(const Leg& leg, TimePoint now);
  // Whether a reload may now move the request to another upstream. See Alternative for `knows_repeat`.
  bool may_follow(bool knows_repeat) const;
  // Moves it, with the attempts and the time that it has spent.
  void follow(const Leg& leg, TimePoint now);

  // By the deadlines and fail_over_after, as things stand.
  TimePoint latest_end_of_wait(TimePoint now) const;
  bool is_answered_by_fallback() const { return leg_.otherwise && leg_.otherwise->from_fallback; }
  bool may_have_acted() const { return may_have_acted_; }
  const Outcome& last_outcome() const { return last_; }
  const Leg& leg() const { return leg_; }

 private:
  // max_hold counts from `hold_began`, which runs on through excused attempts. It is `never` until then.
  struct Applying {
    TimePoint hold_began = never;
  };
  struct Held {
    TimePoint hold_began;
    std::unique_ptr<Seat> seat;
  };
  // It waits for its caller's turn, without the target's pass, which may be a probe that others wait on.
  struct Paced {
    TimePoint hold_began;
    std::unique_ptr<Seat> seat;
  };
  // It has the target's pass, and waits for a slot. That is boxed, so as to enlarge no other request.
  struct Queued {
    struct Place {
      Seat seat;
      Pass pass;
      TimePoint shut_until;  // what the target said when it gave the pass
    };
    TimePoint hold_began;
    std::unique_ptr<Place> place;
  };
  struct Runner {
    int number = 0;
    Pass pass;
    std::uint64_t slot = 0;  // the tick of the concurrency limit's pass, or zero
    TimePoint turn = never;  // when the rate limit let it go
  };
  struct Racing {
    TimePoint hold_began;
    std::vector<Runner> attempts;
    TimePoint hedge_at = never;
    // What the upstream told an attempt that failed while a rival ran on. It binds any later retry.
    TimePoint hint_ends = at_once;
    bool vetoed = false;
    bool is_spent_later = false;  // by a later layer of a chain
    bool has_failure = false;
    bool is_forsaken = false;
  };
  struct BackingOff {
    TimePoint until;
    TimePoint hold_began = never;  // set after an excused attempt, when this wait is part of a hold
  };
  struct Over {
    Action last;
  };

  // Each gives the action, or nothing once it has moved to a state that must be asked in its turn.
  std::optional<Action> step(Applying& state, TimePoint now);
  std::optional<Action> step(Held& state, TimePoint now);
  std::optional<Action> step(Paced& state, TimePoint now);
  std::optional<Action> step(Queued& state, TimePoint now);
  std::optional<Action> step(Racing& state, TimePoint now);
  std::optional<Action> step(BackingOff& state, TimePoint now);
  static std::optional<Action> step(Over& state, TimePoint /*now*/) { return state.last; }

  std::optional<Action> act_on(const AdmissionQueue::Standing& standing, Held& held, TimePoint now);
  std::optional<Action> seek_turn(const Pass& pass, TimePoint hold_began, TimePoint now);
  std::optional<Action> act_on(const AdmissionQueue::Standing& standing, Paced& paced, TimePoint now);
  std::optional<Action> seek_slot(const Pass& pass, TimePoint hold_began, TimePoint now);
  std::optional<Action> act_on(const AdmissionQueue::Standing& standing, Queued& queued, TimePoint now);
  std::optional<Action> begin_race(const Runner& runner, TimePoint hold_began, bool has_waited,
                                   TimePoint now);
  Send send(Racing& race, Runner runner, TimePoint now);
  // Gives nothing if there is no room at once.
  std::optional<std::uint64_t> take_free_slot(TimePoint now) const;
  void free_slot(std::uint64_t slot, const AttemptReport& result, TimePoint now) const;
  void watch_client(Racing& race, TimePoint now);
  void give_back(const Runner& runner, TimePoint now);
  void note_failure(const Outcome& outcome);
  void note_sent(bool may_be_running);
  void set_aside(Racing& race, const Outcome& outcome, TimePoint now);
  AttemptReport report_of(const AttemptEnd& end, const Outcome& outcome, TimePoint now) const;
  Excuse report(const Pass& pass, const AttemptReport& result, TimePoint now) const;
  std::optional<Decision> decide(Excuse excuse, TimePoint hold_began, TimePoint now);
  std::nullopt_t apply_again(TimePoint hold_began, TimePoint now);
  Outcome outcome_of(const AttemptEnd& end) const;
  bool shows_upstream(const AttemptEnd& end, const Outcome& outcome, TimePoint now) const;

  std::nullopt_t stop(Stop reason, TimePoint now, TimePoint shut_until = at_once,
                      FailOverCause cause = FailOverCause::none);
  Action hand_over(Deliver failure, bool was_refused, TimePoint now) const;
  void end_fallback(const AttemptEnd& end, TimePoint now);
  Action go_back_or(const Deliver& failure, TimePoint now) const;
  bool could_repeat_effect(const Alternative& alternative) const;
  bool can_hand_over(const Alternative& alternative, TimePoint now) const;
  // FailOver's limit, or `never` if on_failure could not take the request then.
  TimePoint end_of_patience(Awaited awaited, TimePoint now) const;
  // Stops for a detour, or because a wait would pass that limit.
  std::nullopt_t leave_early(Stop reason, TimePoint now, TimePoint next_attempt = at_once);

  Applicant applicant() const { return {id_, leg_.always_resendable(), failures_, leg_.caller}; }
  // The wait for a slot is ordered and bounded from its own start, whatever came before.
  Applicant slot_applicant(TimePoint now) const {
    return {.id = {now, id_.tiebreak}, .failures = failures_, .kind = leg_.kind};
  }
  std::optional<Pass> pass_if_calm(TimePoint now) const;
  bool throttle_allows(TimePoint now) const;

  Requester& requester_;
  RequestId id_;
  std::size_t lane_;
  Leg leg_;
  RetryRun retries_;
  std::variant<Applying, Held, Paced, Queued, Racing, BackingOff, Over> state_;
  QuotaTicket ticket_;
  std::unique_ptr<FailOver> fail_over_;    // null unless this leg has fail_over_on or fail_over_after
  std::unique_ptr<FailOver> left_behind_;  // that of a leg which it may go back to
  Outcome last_;                           // of this leg's last race; before any, "not sent"
  int failures_ = 0;                       // on this leg
  int sent_ = 0;
  int first_of_leg_ = 1;         // the number of the attempt that is no retry
  bool may_have_acted_ = false;  // it may have had an effect that must not be repeated
  bool may_be_running_ = false;  // this origin may still be working on an earlier attempt
  bool had_free_resend_ = false;
  std::uint8_t times_sent_on_ = 0;
  bool is_committed_ = false;  // the client has a head, so only the rest of that response will do
};

}  // namespace retry_proxy
