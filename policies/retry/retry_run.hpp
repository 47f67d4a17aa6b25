#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "policies/excuse.hpp"
#include "policies/retry/backoff.hpp"
#include "policies/retry/outcome.hpp"
#include "policies/stop.hpp"

namespace retry_proxy {

// What holds at the moment an attempt has failed.
struct Circumstances {
  TimePoint now;
  bool body_replayable = true;
  bool client_present = true;
  TimePoint drain_deadline = never;
  TimePoint end_of_patience = never;  // no wait may end later, as on_failure would take the request
  Excuse excuse = Excuse::none;       // from RetryRun::accept()
  // Takes one retry from the throttle; asked last, and only if nothing else stops the retry. May be empty.
  std::function<bool()> throttle_allows;
};

struct Decision {
  std::optional<Stop> stop;  // absent: wait, then try again
  Duration wait{0};
  bool hinted = false;              // the wait comes from the upstream's hint
  bool is_out_of_patience = false;  // it stops because of `end_of_patience`
};

// The part of a RequestRun that counts attempts and waits under one policy, and says when they have run out.
class RetryRun {
 public:
  // The policy must outlive the run.
  RetryRun(const RetryPolicy& policy, bool always_resendable, TimePoint deadline = never);

  // Counts the failed attempt and decides. Of several reasons to stop, the first of these is given:
  // upstream_said_no, not_retryable, already_retried, attempts, not_idempotent, body_too_large, client_gone,
  // retry_after_too_long, retry_budget, deadline, draining, throttled.
  Decision after_failure(const Outcome& outcome, const Circumstances& circumstances, const Draw& draw);

  // A hint under a second is believed once. An upstream that says "in a moment" every time would otherwise
  // take all the attempts in a burst, so from then on such a hint can only lengthen the backoff.
  bool doubts(Duration hint) const;

  // The excuse that stands for this failure, given the one that a gate or the route offers.
  Excuse accept(Excuse offered, const Outcome& outcome) const;

  // Whether the policy lets another try race the `racing` ones in flight. Hedges come out of `attempts`.
  // A policy with no `hedge` sets no time for one, but allows one as cover.
  bool may_hedge(int racing) const;
  // Counts an attempt that needs no decision, because a racing one goes on or has won.
  void count_raced_attempt();

  // Goes on under other settings, with the attempts and the waits so far.
  void change_policy(const RetryPolicy& policy, bool always_resendable) {
    policy_ = &policy;
    always_resendable_ = always_resendable;
  }
  // An earlier layer of a chain is retrying the request, so this one acts as with `attempts: 1`.
  void set_already_retried(bool is_retry) { is_retry_ = is_retry; }
  // For a download that is resumed: the deadline was for its head.
  void lift_deadline() { deadline_ = never; }

 private:
  int allowed() const { return is_retry_ ? 1 : policy_->attempts; }
  std::optional<Stop> reason_not_to_retry(const Outcome& outcome, const Circumstances& circumstances) const;
  std::optional<Stop> reason_not_to_wait(Duration wait, const Circumstances& circumstances) const;
  Decision choose_wait(std::optional<Duration> hint, const Draw& draw);
  Decision choose_excused_wait(Excuse excuse, std::optional<Duration> hint, const Draw& draw);

  const RetryPolicy* policy_;
  TimePoint deadline_;
  Duration waited_{0};
  Duration previous_wait_;
  Duration shortest_hint_ = longest_duration;
  int spent_ = 0;
  // Each is counted up to the number of attempts.
  int excused_waits_ = 0;
  int overshoots_ = 0;
  bool always_resendable_;
  bool is_retry_ = false;
};

}  // namespace retry_proxy
