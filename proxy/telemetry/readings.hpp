#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/admission/concurrency.hpp"
#include "policies/admission/target.hpp"
#include "policies/balancing/roster.hpp"
#include "policies/quota/quota_reading.hpp"
#include "proxy/telemetry/counters.hpp"
#include "proxy/telemetry/scoreboard.hpp"
#include "proxy/telemetry/span_counts.hpp"

// A reading of all the counts, for the admin port.
namespace retry_proxy {

// Tells whether two readings are of the same route or upstream, whatever a reload has done to its name.
using Identity = std::weak_ptr<const void>;

struct EndpointReading {
  std::string url;
  std::string ip;  // empty for a Unix socket, or a name that has no address yet
  EndpointState state = EndpointState::healthy;
  std::optional<WallTime> since;  // its last change of state
  std::string cause;              // of that change
  std::uint64_t ejections = 0;
  std::size_t in_flight = 0;  // attempts that await a response's head
  EndpointCounts counts;
  // Every attempt since then has failed. An endpoint that cannot be ejected has no other sign of an outage.
  std::optional<WallTime> failing_since;
  // As in "app:3000", or "app:3000 (2)" if it is listed again. With `ip` it is unique in its upstream.
  std::string name;
  bool lags = false;  // as the balancer sees it
};

// The connections to one URL, which is what max_connections bounds.
struct ConnectionsReading {
  std::string name;
  std::size_t open = 0;
  std::size_t queued = 0;  // attempts that wait for one
};

// An upstream that any number of routes use, as their own or as their fallback.
struct UpstreamReading {
  std::string name;                            // unique, as in "app:3000" or "10.0.0.1:3000 and 2 more"
  const config::Upstream* settings = nullptr;  // those of its first route
  std::vector<EndpointReading> endpoints;
  std::vector<ConnectionsReading> connections;
  std::uint64_t ejections = 0;
  Identity identity;
};

struct RouteReading {
  const config::Route* settings = nullptr;
  RouteCounts counts;
  std::optional<CircuitState> circuit;
  bool is_paused = false;
  std::size_t paused_callers = 0;
  // These are of its upstream, which other routes may share.
  std::span<const EndpointReading> endpoints;
  std::uint64_t ejections = 0;
  std::optional<Concurrency::Reading> concurrency;
  std::optional<RateLimitReading> rate_limit;
  std::size_t quota_queued = 0;  // known even where rate_limit was not read
  std::string upstream;  // its name in Readings::upstreams, which is the same for the routes that share it
  // These are empty unless on_failure is an upstream.
  std::string fallback_upstream;
  std::span<const EndpointReading> fallback_endpoints;
  std::optional<Concurrency::Reading> fallback_concurrency;
  std::optional<std::size_t> fallback_quota_queued;
  std::optional<RateLimitReading> fallback_rate_limit;

  std::uint64_t circuit_openings = 0;
  std::optional<WallTime> circuit_opened;     // the latest of those, even if it has closed since
  std::string circuit_cause;                  // of that one
  std::optional<std::uint64_t> retries_left;  // that the throttle would allow now

  Identity identity;
  // Each is the same for the routes that share those quotas.
  const void* quotas = nullptr;
  const void* fallback_quotas = nullptr;
};

struct FleetReading {
  std::string name;
  bool is_connected = false;
  std::size_t members = 1;  // as last seen, with this proxy
};

// The whole process at one moment, summed over its workers.
struct Readings {
  std::vector<RouteReading> routes;
  std::vector<UpstreamReading> upstreams;
  // The endpoints of routes that list an upstream's URLs otherwise than its first route does.
  std::vector<std::unique_ptr<const std::vector<EndpointReading>>> relisted;
  RouteCounts unrouted;
  std::optional<FleetReading> fleet;
  std::optional<SpanCounts> spans;  // once tracing has been on
  std::uint64_t reloads_succeeded = 0;
  std::uint64_t reloads_failed = 0;
  std::uint64_t connections = 0;
  std::uint64_t replay_memory = 0;
  std::uint64_t replay_disk = 0;
  Duration uptime{0};
  bool draining = false;
};

}  // namespace retry_proxy
