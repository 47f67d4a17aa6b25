#pragma once

#include <cstdint>

#include "policies/request_kind.hpp"
#include "policies/time.hpp"

namespace retry_proxy {

// What a concurrency limit notes of an attempt as it leaves.
struct Trip {
  std::uint64_t number = 0;  // they count up with no gaps
  TimePoint sent;
  std::size_t load = 0;  // the slots taken, its own included
  Seconds waited{0};     // for its slot
  RequestKind kind = 0;
  bool is_forsaken = false;  // its client has left, so no reply is of use
};

}  // namespace retry_proxy
