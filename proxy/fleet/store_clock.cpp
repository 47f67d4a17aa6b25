#include "proxy/fleet/store_clock.hpp"

#include <algorithm>

namespace retry_proxy::fleet {

void StoreClock::note(Elapsed store_time, TimePoint asked, TimePoint answered) {
  Elapsed least = store_time - answered.time_since_epoch();
  Elapsed most = store_time - asked.time_since_epoch();
  if (is_known()) {
    // NTP may slew each of the two clocks by one part in 2,000, so old bounds loosen.
    const Elapsed drift = (answered - noted_at_) / 1'000;
    if (least <= most_ + drift && most >= least_ - drift) {
      least = std::max(least, least_ - drift);
      most = std::min(most, most_ + drift);
    }
  }
  least_ = least;
  most_ = most;
  noted_at_ = answered;
}

FleetRound StoreClock::round_at(TimePoint time) const {
  const std::int64_t number = (time.time_since_epoch() + offset()) / FleetRound::length;
  return {number, beginning_of(number)};
}

TimePoint StoreClock::beginning_of(std::int64_t round) const {
  return TimePoint(round * FleetRound::length - offset());
}

}  // namespace retry_proxy::fleet
