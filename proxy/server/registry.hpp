#pragma once

#include <span>

#include "config/config.hpp"
#include "policies/quota/fleet_member.hpp"
#include "proxy/server/pairing.hpp"
#include "proxy/server/quota_registry.hpp"
#include "proxy/server/route_state.hpp"

namespace retry_proxy {

// Owns what outlives a reload, and decides which route or upstream of a new configuration is which of the
// old. Nothing is known by its position, and nothing old is inherited twice. Only the main thread uses it.
//
// A route is known by its name. One with no name is known by what it matches and points to, or failing that
// by what it matches. It keeps its target for as long as it keeps one of its upstream's addresses. An
// upstream is known by its addresses and connection settings, or failing that by any of its addresses, and
// then goes first to a route that had it.
class Registry {
 public:
  explicit Registry(std::size_t workers) : workers_(workers) {}

  // Gives the objects that live on their new settings, so call it only once a reload can no longer fail.
  const std::vector<RouteState>& update(std::span<const config::Route> routes, TimePoint now);
  const std::vector<RouteState>& routes() const { return routes_; }

  // What a fleet shares, under names that are the same in each of its proxies.
  const FleetMember::Named<Quotas>& quotas() const { return quotas_.named(); }
  FleetMember::Named<Target> holding_targets() const;

 private:
  void update_upstreams(std::vector<RouteState>& states, TimePoint now);

  std::size_t workers_;
  std::vector<RouteState> routes_;
  std::vector<Keys> route_keys_;
  // Those that are out of the configuration come last, and stay for as long as a request uses their pools.
  std::vector<std::weak_ptr<Upstream>> upstreams_;
  std::vector<Keys> upstream_keys_;
  QuotaRegistry quotas_;
};

}  // namespace retry_proxy
