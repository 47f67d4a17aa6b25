#pragma once

#include <array>
#include <cstdint>

#include "policies/time.hpp"

namespace retry_proxy {

// A seeded random generator (xoshiro128**). It must draw numbers exactly as policybook's benchmark does, or
// the simulator would not reproduce that benchmark's figures.
class Random {
 public:
  explicit Random(std::uint32_t seed);

  std::uint32_t next();
  // In [0, 1).
  double fraction();
  // In [0, bound), without bias.
  std::uint64_t below(std::uint64_t bound);
  // In [low, high].
  Duration between(Duration low, Duration high);

 private:
  std::array<std::uint32_t, 4> state_{};
};

}  // namespace retry_proxy
