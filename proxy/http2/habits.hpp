#pragma once

#include <algorithm>
#include <cstdint>

#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// What earlier connections to a server have shown of how many streams the next will take.
class Habits {
 public:
  static constexpr std::uint32_t unlimited = UINT32_MAX;

  std::uint32_t streams_in_a_life() const { return in_a_life_; }
  // How many requests may count on a connection that is still being opened.
  std::uint32_t streams_at_first() const { return std::min(at_once_, in_a_life_); }

  void note_limit(std::uint32_t at_once) { at_once_ = std::clamp(at_once, 1U, max_concurrent_streams); }
  // A GOAWAY left streams out, after admitting this many. A restart or a limit on age can do that once, so
  // only the same count twice running is taken for a rule.
  void note_retirement(std::uint32_t admitted) {
    if (admitted == last_admitted_) in_a_life_ = admitted;
    last_admitted_ = admitted;
  }
  // A connection reached the count, and was not retired.
  void forget_retirements() {
    in_a_life_ = unlimited;
    last_admitted_ = 0;
  }

 private:
  std::uint32_t at_once_ = max_concurrent_streams;
  std::uint32_t in_a_life_ = unlimited;
  std::uint32_t last_admitted_ = 0;
};

}  // namespace retry_proxy::http2
