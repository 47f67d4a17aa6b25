#pragma once

#include <optional>

#include "policies/outcome.hpp"

namespace retry_proxy {

// How long a failed response asks us to wait, uncapped. A date in the past gives zero.
// The rate limit headers are read only if `rate_limited`: many services put them on every response.
std::optional<Duration> read_hint(const HintPolicy& policy, const HeaderLookup& headers, bool rate_limited,
                                  WallTime now);

}  // namespace retry_proxy
