#pragma once

#include "policies/simulation/contender.hpp"
#include "policies/simulation/fleet.hpp"
#include "policies/simulation/score.hpp"
#include "policies/simulation/service.hpp"

namespace retry_proxy::simulation {

// The clients of a scenario in which all share one upstream.
struct Traffic {
  std::uint64_t requests = 1'000;
  std::uint32_t seed = 60;
  Duration arrivals{5'000};   // requests arrive over this long
  std::size_t clients = 0;    // if set, so many send one request after another instead
  bool is_irregular = false;  // at random, rather than evenly
  double post_share = 0;      // of POSTs with no key; the rest are GETs
  int paths = 1;              // each request is for one of these, at random
  Timeout patience;           // a client leaves after this long
  Duration after_leaving{0};  // that its attempts go on, as when it has closed an HTTP/1.1 connection
  int tries = 1;              // that a client makes, if it leaves or gets a failure
  Duration pause{100};        // between those
  Duration horizon = simulation::horizon;
  Timeout recovery;  // requests that arrive from then on count towards Score::median_after_recovery()
  Deployment deployment;
  Allowance allowance;
};

// Stands where the proxy's sockets and timers do: it carries out what each request's run says, until all
// have ended. A service that never responds needs a client or a contender with a timeout.
Score play(const Traffic& traffic, Service& service, const Contender& contender,
           const Progress& progress = {});

}  // namespace retry_proxy::simulation
