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
  // `most_made_up` is how much of its lateness the next attempt may be early by.
  void on_send(Seconds interval, TimePoint now, Seconds most_made_up = shortest_timed) {
    const bool was_waiting = interval >= shortest_timed && now < later(due_, longest_lateness);
    due_ = later(std::max(due_, later(now, was_waiting ? -most_made_up : Seconds{0})), interval);
  }
  // For an attempt that may have gone before its turn here, and owes nothing for that.
  void pace_after(Seconds interval, TimePoint now) {
    due_ = later(std::clamp(due_, now, later(now, slack(interval))), interval);
  }
  void restart(Seconds interval, TimePoint now) { due_ = later(now, interval); }
  // For an attempt that left later than it was counted.
  void push_back(Seconds interval, TimePoint now) { due_ = std::max(due_, later(now, interval)); }
  void pull_forward(Seconds most_left, TimePoint now) { due_ = std::min(due_, later(now, most_left)); }
  void take_back(Seconds interval) { due_ = later(due_, -interval); }
  // A rate that was raised must not wait out the intervals of the old one.
  void rescale(double factor, TimePoint now) {
    if (due_ > now) due_ = later(now, Seconds(due_ - now) * factor);
  }

 private:
  // Timers ring late, which would cost a fast rate much of its turns. So some lateness is made up for, and
  // attempts that are due closer together than this go together.
  static constexpr Duration shortest_timed{5};
  static constexpr Duration longest_lateness{20};

  static Seconds slack(Seconds interval) { return interval < shortest_timed ? shortest_timed : Duration{0}; }

  TimePoint due_ = at_once;
};

}  // namespace retry_proxy
