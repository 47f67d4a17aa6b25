#pragma once

#include "policies/admission/queue.hpp"
#include "policies/retry/actions.hpp"

namespace retry_proxy {

// A request's dealings with its upstream's rate limit: the turn that it holds for its next attempt, and how
// long it has waited for one. A turn that is taken must be used or given back.
class QuotaTicket {
 public:
  static Applicant applicant(const Leg& leg, RequestId id, int failures) {
    return {.id = id, .failures = failures, .caller = {leg.caller.id, leg.caller.id}};
  }
  static Excuse report(const Leg& leg, const Applicant& asking, TimePoint turn, const AttemptReport& result,
                       TimePoint now);

  // Returns whether the attempt may go: it needs no turn, holds one, or could take one at once.
  bool has_turn_or_takes_one(const Leg& leg, TimePoint now);
  void take(const Pass& pass) { turn_ = pass.issued; }
  // Gives the turn for the attempt to keep, or `never` if it needs none.
  TimePoint use(const Leg& leg, TimePoint now);
  void give_back(const Leg& leg, TimePoint now);
  // The request must wait for something else while it holds its turn.
  void delay(const Leg& leg, TimePoint now);
  // The wait for one attempt has one bound, however often the request comes back to it.
  TimePoint waiting_since(TimePoint now) { return waiting_since_ = std::min(waiting_since_, now); }
  bool has_waited() const { return waiting_since_ != never; }

 private:
  void end_delay(const Leg& leg, TimePoint now);

  TimePoint turn_ = never;
  TimePoint waiting_since_ = never;
  bool is_delayed_ = false;
};

}  // namespace retry_proxy
