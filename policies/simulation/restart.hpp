#pragma once

#include <cstdint>

#include "policies/simulation/contender.hpp"
#include "policies/simulation/score.hpp"

namespace retry_proxy::simulation {

// One upstream, shared by all requests, is down for a while and otherwise has limited capacity. While it is
// down or full it answers 503 with no hint.
struct Restart {
  std::uint64_t requests = 1'000;
  std::uint32_t seed = 60;
  Duration arrivals{5'000};  // requests arrive over this long
  Duration uptime{0};        // before it goes down
  Duration downtime{5'000};
  int capacity = 50;
  Duration service_time{20};
  Duration refusal_time{1};
  double failure_rate = 0;    // of the requests that it has room for
  bool fails_fast = false;    // such a failure takes no longer than a refusal, and no room
  bool is_irregular = false;  // requests arrive at random, and replies take from 0.5 to 1.5 times as long
  Duration horizon = simulation::horizon;
  Allowance allowance;

  constexpr Duration recovery() const { return uptime + downtime; }
};

// The scenarios of `simulate`.
inline constexpr Restart restart_5s;
inline constexpr Restart flaky_restart{
    .arrivals = Duration{10'000}, .downtime = Duration{1'000}, .failure_rate = 0.2};

Score play(const Restart& restart, const Contender& contender, const Progress& progress = {});

}  // namespace retry_proxy::simulation
