#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace retry_proxy {

// What has become of the process's spans. Each is counted once.
struct SpanCounts {
  std::uint64_t exported = 0;
  std::uint64_t queue_full = 0;
  std::uint64_t rejected = 0;
  std::uint64_t undelivered = 0;
  std::uint64_t too_many_attempts = 0;
};

inline constexpr std::array span_drop_reasons{std::pair{"queue_full", &SpanCounts::queue_full},
                                              std::pair{"rejected", &SpanCounts::rejected},
                                              std::pair{"undelivered", &SpanCounts::undelivered},
                                              std::pair{"too_many_attempts", &SpanCounts::too_many_attempts}};

}  // namespace retry_proxy
