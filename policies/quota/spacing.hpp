#pragma once

#include <algorithm>

#include "policies/time.hpp"

namespace retry_proxy {

// Attempts take uneven times to reach a provider, so we stay this far under any rate that it enforces.
inline constexpr double quota_margin = 1.02;

// Keeps attempts an interval apart, but lets a burst of them use intervals that went unused.
class Spacing {
 public:
  // For the attempt that has `ahead` others before it.
  TimePoint turn(Seconds interval, double burst, double ahead, TimePoint now) const {
    return later(std::max(due_, ahead > 0 ? now : at_once), interval * (ahead + 1 - burst) - slack(interval));
  }
  void on_send(Seconds interval, TimePoint now) { due_ = later(std::max(due_, now), interval); }
  // For an attempt that may have gone before its turn here, and owes nothing for that.
  void pace_after(Seconds interval, TimePoint now) {
    due_ = later(std::clamp(due_, now, later(now, slack(interval))), interval);
  }
  void restart(Seconds interval, TimePoint now) { due_ = later(now, interval); }
  // For an attempt that left later than it was counted.
  void push_back(Seconds interval, TimePoint now) { due_ = std::max(due_, later(now, interval)); }
  // A rate that was raised must not wait out the intervals of the old one.
  void rescale(double factor, TimePoint now) {
    if (due_ > now) due_ = later(now, Seconds(due_ - now) * factor);
  }

 private:
  // Timers ring late, which would cost a fast rate much of its turns.
  static Seconds slack(Seconds interval) { return interval < Duration{20} ? Duration{5} : Duration{0}; }

  TimePoint due_ = at_once;
};

}  // namespace retry_proxy
