#pragma once

#include <cstddef>
#include <cstdint>

#include "policies/time.hpp"

namespace retry_proxy {

// How many requests may be at a recovering upstream at once. Like TCP's congestion window, it grows
// exponentially until something fails, and from then on by at most one a round trip.
class ReleaseWindow {
 public:
  explicit ReleaseWindow(double size = 2) : size_(size) {}

  bool has_room(int in_flight) const { return in_flight + 1 <= size_; }
  // Call grow() for each success and shrink() for each failure. `backlog` is the number of held requests.
  void grow(std::size_t backlog, TimePoint now);
  // Here `in_flight` leaves out the request that failed.
  void shrink(int in_flight);

 private:
  void review(std::size_t backlog, TimePoint now);

  double size_;
  bool slow_start_ = true;
  int successes_until_next_cut_ = 0;
  // A service that always fails a few requests would keep a cautious window below its traffic for ever. So
  // once the backlog stops shrinking, successes count for more and failures for less.
  bool falling_behind_ = false;
  std::size_t reviewed_backlog_ = SIZE_MAX;
  TimePoint next_review_ = TimePoint::min();
};

}  // namespace retry_proxy
