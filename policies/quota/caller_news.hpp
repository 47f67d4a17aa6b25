#pragma once

#include "policies/time.hpp"

namespace retry_proxy {

// What one proxy tells the fleet of one caller, each round.
struct CallerNews {
  double sent = 0;    // since the last round, less those refused
  TimePoint sent_at;  // on average
  double recent_rate = 0;
  double waiting = 0;
  double rate = 0;  // that it believes the quota to have; zero if it knows none
  TimePoint paused_until = at_once;
  TimePoint refused_at = at_once;  // the latest refusal that no reported quota explains
};

}  // namespace retry_proxy
