#include "config/quota_key.hpp"

#include <fmt/core.h>

#include <set>

namespace retry_proxy::config {

QuotaKey quota_key_of(const Upstream& upstream) {
  std::set<std::string> addresses;
  for (const Endpoint& endpoint : upstream.endpoints) addresses.insert(to_string(endpoint.address));
  // 20/s and 1200/min are one rate. Were they two quotas, the provider would get twice as much.
  const std::optional<Rate> rate = upstream.rate_limit.value_or(RateLimitSettings{}).rate;
  return {{addresses.begin(), addresses.end()},
          fmt::format("{:.9g} {} {}", rate ? rate->a_second() : 0, static_cast<int>(upstream.caller.by),
                      to_lower(upstream.caller.header))};
}

}  // namespace retry_proxy::config
