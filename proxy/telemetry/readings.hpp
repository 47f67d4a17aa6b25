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
#include "proxy/telemetry/span_counts.hpp"

// A reading of all the counts, for the admin port.
namespace retry_proxy {

// The attempts at one endpoint, by all the routes that share it, for as long as it has been known.
struct EndpointCounts {
  Tally<std::string_view> attempts;  // by outcome, as in RouteCounts
  // Of those, the ones that were the endpoint's fault, which a 404 or a wait in the proxy is not.
  std::uint64_t failures = 0;
  Histogram reply_time;  // to the response's head, or to a timeout
};

struct EndpointReading {
  std::string url;
  std::string ip;  // empty for a Unix socket, or a name that has no address yet
  EndpointState state = EndpointState::healthy;
  std::optional<WallTime> since;  // its last change of state
  std::string cause;              // of that change
  std::uint64_t ejections = 0;
  std::size_t in_flight = 0;  // attempts that await a response's head
  EndpointCounts counts;
};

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
