#pragma once

#include <cstdint>

#include "policies/simulation/contender.hpp"
#include "policies/simulation/score.hpp"

namespace retry_proxy::simulation {

// policybook's benchmark. Each episode is one request, at time 0, to an upstream of its own that is down for
// up to 30 s and says so with Retry-After. Episodes share nothing.
struct Outage {
  static constexpr Duration longest_hint{5'000};
  static constexpr double success_rate_when_up = 0.9;

  std::uint64_t episodes = 1'000;
  std::uint32_t seed = 60;
  Duration longest{30'000};
  Duration horizon = simulation::horizon;
  // The benchmark knows only backoff. If set, each episode has the contender's circuit, throttle and rate
  // limit too.
  bool has_gates = false;
  Allowance allowance;
};

Score play(const Outage& outage, const Contender& contender, const Progress& progress = {});

}  // namespace retry_proxy::simulation
