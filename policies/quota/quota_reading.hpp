#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policies/admission/caller.hpp"
#include "policies/time.hpp"

// What an upstream's quotas look like at one moment, for the metrics and the status page.
namespace retry_proxy {

// One quota that the provider's headers report.
struct QuotaReading {
  std::string name;
  double limit = 0;
  double left = 0;  // by our own reckoning, which counts what is in flight
  Duration resets_in{0};
  bool is_spent = false;  // too little is left for the next attempt to go now
};

struct CallerReading {
  Scope id = whole_route;
  std::size_t queued = 0;
  std::optional<double> rate;  // a second, for the whole fleet; absent while no limit is known
  double share = 1;            // this proxy's part of that
  Duration next_turn_in{0};
  std::vector<QuotaReading> quotas;
};

struct RateLimitReading {
  static constexpr std::size_t most_shown = 20;

  std::size_t callers = 0;
  std::size_t queued = 0;
  std::vector<CallerReading> busiest;  // longest queue first, then the latest to send
};

}  // namespace retry_proxy
