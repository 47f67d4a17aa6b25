#pragma once

#include <cstddef>

#include "policies/policy.hpp"

namespace retry_proxy {

// Holds retries and hedges to a share of the requests of the last window, plus a floor.
class Throttle {
 public:
  // Each lane is a thread that counts requests.
  Throttle(const ThrottleSettings& settings, std::size_t lanes);

  // Needs no lock: a lane has one writer, and its counts are atomics on cache lines of their own.
  void count_request(std::size_t lane, TimePoint now);
  // Takes one retry from the allowance. Calls must not overlap each other.
  bool try_retry(TimePoint now);

  const ThrottleSettings& settings() const;
};

}  // namespace retry_proxy
