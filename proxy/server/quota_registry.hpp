#pragma once

#include <span>
#include <vector>

#include "policies/quota/fleet_member.hpp"
#include "proxy/server/pairing.hpp"
#include "proxy/server/route_state.hpp"

namespace retry_proxy {

// The part of the Registry that owns the Quotas. There is one for each config::QuotaKey, with the settings of
// the first route that has it. Across a reload one is known by that key, or failing that by any of its
// addresses, and then goes first to a route that had it.
class QuotaRegistry {
 public:
  // The states come with the Quotas that they had, if they still lead to the same servers.
  void update(std::span<RouteState> states, TimePoint now);
  // A name holds the rate only where it must, so that proxies still share while a new rate is rolled out.
  const FleetMember::Named<Quotas>& named() const { return named_; }

 private:
  FleetMember::Named<Quotas> named_;
  std::vector<Keys> keys_;
};

}  // namespace retry_proxy
