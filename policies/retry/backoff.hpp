#pragma once

#include <functional>

#include "policies/policy.hpp"

// Works out how long to wait before the next attempt. The caller supplies the randomness.
namespace retry_proxy {

// Picks a wait in [low, high].
using Draw = std::function<Duration(Duration low, Duration high)>;
constexpr Duration lowest(Duration low, Duration /*high*/) { return low; }
constexpr Duration highest(Duration /*low*/, Duration high) { return high; }

// The curve's wait after this failed attempt, counted from 1: capped at max_delay, before jitter.
Duration curve_wait(const Backoff& backoff, int attempt);

// The curve's wait with jitter. `previous` is this function's last result, or initial_delay the first time.
Duration backoff_wait(const Backoff& backoff, int attempt, Duration previous, const Draw& draw);

// The wait for an upstream's hint: never earlier than asked, unless that is past max_delay.
Duration hinted_wait(const RetryPolicy& policy, Duration hint, const Draw& draw);

}  // namespace retry_proxy
