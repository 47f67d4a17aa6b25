#pragma once

#include <deque>

#include "policies/time.hpp"

namespace retry_proxy::simulation {

enum class LimiterKind : std::uint8_t {
  fixed_window,     // on the clock's boundaries
  anchored_window,  // from the first request after the last one ended
  sliding_window,
  bucket,
  no_burst,  // as nginx's limit_req
};

// A provider's count of one quota. It must be asked in the order of time.
class Limiter {
 public:
  struct State {
    double remaining = 0;
    Seconds reset{0};  // until a window ends, a sliding one has more room, or a bucket is full
  };

  Limiter(LimiterKind kind, double limit, Seconds period, Seconds phase = {});

  // Zero if there is room for that now.
  Seconds wait_for(double cost, TimePoint now);
  void take(double cost, TimePoint now);
  State state(TimePoint now);

 private:
  void renew(TimePoint now);
  double refill_rate() const { return limit_ / period_.count(); }

  LimiterKind kind_;
  double limit_;
  Seconds period_;
  double used_ = 0;
  TimePoint window_ends_;
  TimePoint renewed_at_;
  std::deque<std::pair<TimePoint, double>> expiries_;
};

}  // namespace retry_proxy::simulation
