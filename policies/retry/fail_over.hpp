#pragma once

#include "policies/admission/detours.hpp"
#include "policies/retry/actions.hpp"

namespace retry_proxy {

enum class Awaited : std::uint8_t { recovery, room };

// One request's stay on a route that has fail_over_on or fail_over_after: how long it may still wait there,
// and what it tells the route's Detours. Whether on_failure could take the request is for the run to say.
class FailOver {
 public:
  FailOver(const Leg& leg, TimePoint now);
  // For what a reload has made of the route. The time that it has waited still counts.
  void follow(const Leg& leg);

  // Notes that the request has arrived. The first time, it returns whether there may be a detour for it.
  bool arrive();
  void choose_way(TimePoint now) { way_ = detours_->choose_way(asker_, repeat_, now); }
  bool took_detour() const { return way_ == Detours::Way::detour; }
  bool is_trial() const { return way_ == Detours::Way::trial; }

  // When a wait must end. A trial waits for a slot or a turn, but not for the upstream to recover.
  TimePoint limit(Awaited awaited) const {
    return awaited == Awaited::recovery && is_trial() ? at_once : expiry(waits_from_, after_);
  }

  void on_race_begin(TimePoint now);
  void on_race_end(TimePoint now) { waits_from_ += now - race_began_; }
  // Only for an attempt that shows something of the upstream.
  void on_attempt_end(const AttemptEnd& end, const Outcome& outcome, TimePoint now);
  void on_giving_up(Handover alternative, TimePoint now);

  // A detour is only a guess, so a request that leaves by one may come back if the other way fails it.
  void keep_way_back(TimePoint next_attempt) { next_attempt_ = next_attempt; }
  bool has_way_back() const { return next_attempt_ != never; }
  // Returns when its next attempt may go. From then on it is a request like any other.
  TimePoint come_back(TimePoint now);
  bool has_failed() const { return failures_ > 0; }

 private:
  Detours* detours_ = nullptr;  // null if the leg has no target
  Asker asker_;
  Timeout after_;
  Duration longest_hint_{0};
  TimePoint waits_from_;  // its arrival, moved on by the time that its attempts took
  TimePoint race_began_;
  TimePoint next_attempt_ = never;
  std::optional<Setback> last_setback_;
  int failures_ = 0;
  Detours::Way way_ = Detours::Way::usual;
  Repeat repeat_ = Repeat::harmless;
  bool has_arrived_ = false;
};

}  // namespace retry_proxy
