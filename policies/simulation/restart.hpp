#pragma once

#include <cstdint>

#include "policies/simulation/contender.hpp"
#include "policies/simulation/score.hpp"

namespace retry_proxy::simulation {

// One upstream, shared by all requests, is down from time 0 and then has limited capacity. While it is down
// or full it answers 503 with no hint. The defaults are the scenario restart-5s.
struct Restart {
  std::uint64_t requests = 1'000;
  std::uint32_t seed = 60;
  Duration arrivals{5'000};  // requests arrive evenly over this long
  Duration downtime{5'000};
  int capacity = 50;
  Duration service_time{20};
  Duration refusal_time{1};
  double failure_rate = 0;  // of the requests that it has room for
};

Score play(const Restart& restart, const Contender& contender, const Progress& progress = {});

}  // namespace retry_proxy::simulation
