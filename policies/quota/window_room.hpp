#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "policies/quota/send_log.hpp"

namespace retry_proxy {

// Learns how many of our attempts a window has room for, beside those of other programs. That is what we have
// used of it and what is left. A fixed window shows it only at its end, but shows sooner how fast it falls.
class WindowRoom {
 public:
  struct Sighting {
    TimePoint sent = at_once;
    double remaining = 0;
    double limit = 0;
    Seconds period{0};
    bool counts_requests = true;
    bool is_refusal = false;
  };

  // In a long window a report is fresh for as long as it matters.
  static bool is_long(Seconds period) { return period > Seconds{5}; }
  void observe(const Sighting& sighting, const SendLog& log, TimePoint now);

  // The requests that other programs make in a window. Their tokens count in our own cost instead.
  double others(double limit) const;
  double for_requests(double limit) const { return std::max(limit - others(limit), 1.0); }
  double for_tokens(double limit, double cost) const;

 private:
  void note_room(double room, const Sighting& sighting, TimePoint now);

  // The least room of each of the last few periods, the latest first.
  std::array<double, 8> rooms_{};
  std::size_t periods_ = 0;
  TimePoint period_ends_ = at_once;
  double room_ = HUGE_VAL;
  Sighting highest_;      // since which the window has only fallen
  double full_cost_ = 0;  // of an attempt, as a window that is nearly full shows it
};

}  // namespace retry_proxy
