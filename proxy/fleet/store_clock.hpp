#pragma once

#include <cstdint>

#include "policies/quota/fleet_member.hpp"
#include "policies/time.hpp"

namespace retry_proxy::fleet {

// Tells the store's time, which is the one clock that all members can see. The store read its clock at some
// moment of a round trip, so each answer bounds the offset from both sides. This keeps the tightest bounds,
// which the quickest answers give, and takes their middle.
class StoreClock {
 public:
  // An answer outside the bounds means that a clock has jumped, and replaces them.
  void note(Elapsed store_time, TimePoint asked, TimePoint answered);
  bool is_known() const { return noted_at_ != never; }
  // About the time that a command takes to reach the store.
  Elapsed one_way() const { return (most_ - least_) / 2; }

  FleetRound round_at(TimePoint time) const;
  TimePoint beginning_of(std::int64_t round) const;

 private:
  Elapsed offset() const { return least_ + one_way(); }

  // The bounds on the store's time less ours.
  Elapsed least_{0};
  Elapsed most_{0};
  TimePoint noted_at_ = never;
};

}  // namespace retry_proxy::fleet
