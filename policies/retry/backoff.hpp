#pragma once

#include <functional>

#include "policies/policy.hpp"

namespace retry_proxy {

// Picks a wait in [low, high].
using Draw = std::function<Duration(Duration low, Duration high)>;
constexpr Duration lowest(Duration low, Duration /*high*/) { return low; }
constexpr Duration highest(Duration /*low*/, Duration high) { return high; }

// The curve's wait after this failed attempt, counted from 1: capped at max_delay, before jitter.
Duration curve_wait(const Backoff& backoff, int attempt);

// The same with jitter. `previous` is the last result, and initial_delay at first.
Duration backoff_wait(const Backoff& backoff, int attempt, Duration previous, const Draw& draw);

// The wait for an upstream's hint: never earlier than asked, unless that is past max_delay.
Duration hinted_wait(const RetryPolicy& policy, Duration hint, const Draw& draw);

}  // namespace retry_proxy
