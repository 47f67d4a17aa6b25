#pragma once

#include <compare>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace retry_proxy::config {

// Upstreams with equal keys share their quotas, whatever else differs: a provider counts a caller's requests
// together, however they reach it.
struct QuotaKey {
  std::vector<std::string> addresses;  // sorted, and each once
  std::string terms;                   // the rate and the caller rule

  auto operator<=>(const QuotaKey&) const = default;
};

// Only for an upstream that has a rate_limit.
QuotaKey quota_key_of(const Upstream& upstream);

}  // namespace retry_proxy::config
