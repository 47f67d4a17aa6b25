#pragma once

#include <cstdint>

#include "policies/simulation/contender.hpp"
#include "policies/simulation/score.hpp"

namespace retry_proxy::simulation {

// policybook's benchmark. Each episode is one request, at time 0, to an upstream of its own that is down for
// up to 30 s and says so with Retry-After. Episodes share nothing, so breakers and throttles play no part.
struct Outage {
  std::uint64_t episodes = 1'000;
  std::uint32_t seed = 60;
};

Score play(const Outage& outage, const Contender& contender, const Progress& progress = {});

}  // namespace retry_proxy::simulation
