#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/random.hpp"
#include "proxy/exchange/itinerary.hpp"
#include "proxy/exchange/replay_body.hpp"
#include "proxy/message/connector.hpp"
#include "proxy/routing/router.hpp"
#include "proxy/telemetry/observer.hpp"

namespace retry_proxy {

class ChildProcess;

// A route as one worker runs it.
struct Route {
  const config::Route& settings;
  RouteCounters& counters;
  Connector* upstream = nullptr;
  Connector* fallback_upstream = nullptr;
  Target* target = nullptr;
};

// One worker's routes under one configuration. An exchange keeps the table it began with.
struct RouteTable {
  const config::Config& config;
  const Router& router;
  std::vector<Route> routes;
};

// What a worker lends to all its exchanges.
struct Surroundings {
  using Spawn = std::function<std::unique_ptr<ChildProcess>(Task&, const std::string& command,
                                                            std::vector<std::string> variables)>;

  ReplayUsage& replay;
  RouteCounters& unrouted;
  Random random;
  std::string via_name;  // differs between processes, so a loop can be told from a chain
  std::size_t worker = 0;
  TimePoint drain_deadline = never;
  Spawn spawn;
  std::function<void(std::string_view line, config::LogFormat)> log_access;
};

// What the parts of one exchange share.
struct Context {
  Task& task;
  ClientStream& client;
  const RequestHead& request;
  Surroundings& surroundings;
  std::shared_ptr<const RouteTable> table;  // what follows points into it
  const Route* present_route = nullptr;
  ReplayBody body;
  Observer observer{task.now(), surroundings.unrouted};
  Itinerary itinerary{request, task.now()};
  Visits visits;
  bool is_grpc = false;
  TimePoint last_progress;  // of any attempt

  const Route& route() const { return *present_route; }
  void enter(const Route& next) {
    present_route = &next;
    observer.on_route(next.settings.name, next.counters);
  }
};

}  // namespace retry_proxy
