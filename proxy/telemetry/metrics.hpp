#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/admission/concurrency.hpp"
#include "policies/admission/target.hpp"
#include "policies/balancing/roster.hpp"
#include "policies/quota/quota_reading.hpp"
#include "proxy/telemetry/counters.hpp"

// A reading of all the counts, and the two forms in which the admin port shows it.
namespace retry_proxy {

struct RouteReading {
  const config::Route* settings = nullptr;
  RouteCounts counts;
  std::optional<CircuitState> circuit;
  bool is_paused = false;
  std::size_t paused_callers = 0;
  // These are of its upstream, which other routes may share.
  std::vector<Roster::Reading> endpoints;
  std::uint64_t ejections = 0;
  std::optional<Concurrency::Reading> concurrency;
  std::optional<RateLimitReading> rate_limit;
};

struct FleetReading {
  std::string name;
  bool is_connected = false;
  std::size_t members = 1;  // as last seen, with this proxy
};

// The whole process at one moment, summed over its workers.
struct Readings {
  std::vector<RouteReading> routes;
  RouteCounts unrouted;
  std::optional<FleetReading> fleet;
  std::uint64_t reloads_succeeded = 0;
  std::uint64_t reloads_failed = 0;
  std::uint64_t connections = 0;
  std::uint64_t replay_memory = 0;
  std::uint64_t replay_disk = 0;
  Duration uptime{0};
  bool draining = false;
};

std::string prometheus_text(const Readings& readings);
// Returns the JSON that the status page shows.
std::string status_json(const Readings& readings);

}  // namespace retry_proxy
