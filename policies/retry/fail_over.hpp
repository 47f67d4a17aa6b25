#pragma once

#include "policies/admission/detours.hpp"
#include "policies/retry/actions.hpp"

namespace retry_proxy {

// One request's stay on a route that has fail_over_on or fail_over_after: how long it may still wait there,
// and what it tells the route's Detours. Whether on_failure could take the request is for the run to say.
class FailOver {
 public:
  FailOver(const Leg& leg, TimePoint now);
  // For what a reload has made of the route. The time that it has waited still counts.
  void follow(const Leg& leg);

  // True once, on arrival, if the route knows of trouble.
  bool must_ask_the_way();
  bool takes_detour(TimePoint now);
  bool took_detour() const { return way_ == Detours::Way::detour; }
  bool is_trial() const { return way_ == Detours::Way::trial; }

  // When a wait for a slot or a turn must end.
  TimePoint limit() const { return expiry(waits_from_, after_); }
  // When a wait for the upstream to recover must end. A trial has none.
  TimePoint limit_of_patience() const { return is_trial() ? at_once : limit(); }

  void on_race_begin(TimePoint now);
  void on_race_end(TimePoint now) { waits_from_ += now - race_began_; }
  // Only for an attempt that shows something of the upstream.
  void on_attempt_end(const Outcome& outcome, int status, TimePoint now);
  void on_giving_up(TimePoint now);
  void on_alternative_failure(TimePoint now);

 private:
  Detours* detours_ = nullptr;  // null if the leg has no target
  Traveller traveller_;
  Timeout after_;
  Duration longest_hint_{0};
  TimePoint waits_from_;  // its arrival, moved on by the time that its attempts took
  TimePoint race_began_;
  std::optional<Breadth> is_enough_for_;
  Detours::Way way_ = Detours::Way::usual;
  bool is_harmless_ = true;
  bool has_arrived_ = false;
  bool has_failed_ = false;
};

}  // namespace retry_proxy
