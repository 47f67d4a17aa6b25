#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "policies/quota/fleet_member.hpp"
#include "proxy/fleet/link.hpp"
#include "proxy/telemetry/metrics.hpp"

namespace retry_proxy::fleet {

// This proxy's place in the fleet of one name. It outlives the reloads that keep that name, and so does its
// connection while the store's settings and certificates are unchanged.
class Membership {
 public:
  Membership(Loop& loop, Network network, std::uint64_t id);

  // Call it at the start and after each reload. `tls` is null for a store without TLS.
  void configure(const config::Fleet& settings, const TlsContext* tls);
  FleetMember& member() { return member_; }
  const std::string& name() const { return settings_.name; }
  FleetReading read() const { return {settings_.name, link_ && link_->is_connected(), member_.members()}; }

 private:
  Loop& loop_;
  Network network_;
  std::uint64_t id_;
  FleetMember member_;
  config::Fleet settings_;
  const ssl_ctx_st* tls_ = nullptr;  // the link keeps it alive, so no other context can have its address
  std::optional<Link> link_;
};

}  // namespace retry_proxy::fleet
