#pragma once

#include <cstdint>

namespace retry_proxy {

// Why a failed attempt is not counted against its request. Only routes that hold or pace requests excuse
// any. Of two excuses, the later in this list stands.
enum class Excuse : std::uint8_t {
  none,
  misjudged,  // a rate limit let it go too soon
  overshoot,  // it was sent to find out how much the upstream can take
  not_sent,   // the upstream got none of it
  probe,      // it was sent to find out whether the upstream is back
};

// The wait after such an attempt is bounded by max_hold.
constexpr bool is_part_of_hold(Excuse excuse) { return excuse > Excuse::misjudged; }

}  // namespace retry_proxy
