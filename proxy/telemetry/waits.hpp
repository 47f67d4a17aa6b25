#pragma once

#include <array>
#include <string_view>

#include "policies/time.hpp"

namespace retry_proxy {

using Elapsed = TimePoint::duration;

// The time that a request spent in the proxy with nothing on its way upstream, by the cause.
struct Waits {
  Elapsed backoff{0};
  Elapsed hold{0};   // an open circuit, a hint's pause or a planned one
  Elapsed quota{0};  // rate_limit
  Elapsed queue{0};  // concurrency or max_connections

  Elapsed at_gates() const { return hold + quota + queue; }
  Elapsed total() const { return backoff + at_gates(); }
  void operator+=(const Waits& other);
};

struct WaitCause {
  std::string_view name;
  Elapsed Waits::*time;
};

// In the order in which they come before an attempt.
inline constexpr std::array<WaitCause, 4> wait_causes{{{"backoff", &Waits::backoff},
                                                       {"hold", &Waits::hold},
                                                       {"quota", &Waits::quota},
                                                       {"queue", &Waits::queue}}};

inline void Waits::operator+=(const Waits& other) {
  for (const WaitCause& cause : wait_causes) this->*cause.time += other.*cause.time;
}

}  // namespace retry_proxy
