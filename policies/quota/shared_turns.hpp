#pragma once

#include <optional>

#include "policies/time.hpp"

namespace retry_proxy {

// One proxy's part of a caller's quota, from some time on.
struct Allotment {
  TimePoint begins;
  // Its part of [0, 1). The parts of a fleet's members do not overlap.
  double from = 0;
  double to = 1;
  std::optional<double> rate;  // that the members agree on; without it each uses its own
  double last_agreed = 0;      // before the store was lost
  double phase = 0;            // the number of the fleet's turn at `begins`
  Seconds store_time{0};       // at `begins`
  std::size_t members = 1;
  std::size_t rank = 0;
  std::size_t rivals = 0;  // other members that have requests waiting
  bool is_sole = true;     // no other member is sending for this caller
  bool has_slack = true;   // the members together want less than the rate
  bool is_blind = false;   // the store is lost, so nothing is heard of the others

  double share() const { return to - from; }
};

// Lets the proxies of a fleet keep to one even pace without asking each other. All number the turns of that
// pace alike, by the store's clock. Each number maps to a point in [0, 1), and a turn belongs to the proxy
// whose part holds its point.
class SharedTurns {
 public:
  // It comes into force at its own time.
  void allot(const Allotment& allotment, TimePoint now);
  const Allotment& in_force(TimePoint now) const { return now >= next_.begins ? next_ : present_; }

  // `own_rate` stands in while the members agree on none. It gives `never` to a proxy with no part.
  TimePoint turn(double own_rate, TimePoint now) const;
  // An attempt may go out of turn if it gives up a later one. This is how many are still owed.
  double owed(double own_rate, TimePoint now) const;
  // No more is ever owed than it could pay off in `period`.
  void on_send(std::optional<double> own_rate, Seconds period, TimePoint now);

 private:
  Allotment present_;
  Allotment next_{.begins = at_once};
  TimePoint used_until_ = at_once;
  double owed_ = 0;
  TimePoint owed_at_;
};

}  // namespace retry_proxy
