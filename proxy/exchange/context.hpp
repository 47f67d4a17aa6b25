#pragma once

#include <boost/container/small_vector.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/random.hpp"
#include "proxy/exchange/flights.hpp"
#include "proxy/exchange/itinerary.hpp"
#include "proxy/exchange/replay_body.hpp"
#include "proxy/message/connector.hpp"
#include "proxy/message/grpc.hpp"
#include "proxy/routing/router.hpp"
#include "proxy/telemetry/observer.hpp"
#include "proxy/tracing/span_queue.hpp"
#include "proxy/tracing/trace.hpp"

namespace retry_proxy {

class ChildProcess;
class Concurrency;
class Quotas;

// A route of one configuration, as one worker runs it. It keeps alive all that a request on it needs, and
// nothing of any other route.
struct Route {
  std::shared_ptr<const config::Route> settings;
  std::size_t index = 0;                    // in its table
  std::shared_ptr<RouteCounters> counters;  // the same in every configuration that has this route
  std::shared_ptr<Target> target;
  std::shared_ptr<Connector> upstream;
  std::shared_ptr<Connector> fallback_upstream;
  // Each is null if that upstream has no `concurrency`.
  std::shared_ptr<Concurrency> concurrency;
  std::shared_ptr<Concurrency> fallback_concurrency;
  // Each is null if that upstream has no `rate_limit`.
  std::shared_ptr<Quotas> quotas;
  std::shared_ptr<Quotas> fallback_quotas;
};

// One worker's routes under one configuration.
struct RouteTable {
  std::shared_ptr<const config::Config> config;
  const Router& router;  // lives as long as `config`
  std::vector<std::shared_ptr<const Route>> routes;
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
  std::shared_ptr<const RouteTable> table;  // the latest
  config::Limits limits;                    // a copy of the table's, which a body can refer to across reloads
  Spawn spawn;
  std::function<void(std::string_view line, config::LogFormat)> log_access;
  // Tells the status page of a request. It is empty without an admin port.
  std::function<void(const RequestHead&, const RequestRecord&, RouteCounters&, TimePoint now)> remember;
  std::unique_ptr<Flights> flights;  // null without a control socket, as nothing can then pause
  tracing::SpanQueue* spans = nullptr;
  std::uintptr_t requests_begun = 0;

  // Orders the requests that arrive in one turn of the loop, and differs between workers.
  std::uintptr_t next_request_number() { return ++requests_begun << 16 | worker; }
};

// What the parts of one exchange share.
struct Context {
  Task& task;
  ClientStream& client;
  const RequestHead& request;
  Surroundings& surroundings;
  // Those that it has been on. What follows points into them.
  boost::container::small_vector<std::shared_ptr<const Route>, 1> routes;
  // The present route's, kept only while `continue` may need it, since it holds a whole configuration.
  std::shared_ptr<const RouteTable> table;
  ReplayBody body{task, client, surroundings.limits, surroundings.replay};
  Observer observer{task.now(), surroundings.unrouted};
  Itinerary itinerary{request, task.now()};
  Visits visits;
  GrpcForm grpc_form = grpc_form_of(request.fields);
  bool is_grpc = grpc_form == GrpcForm::native;
  TimePoint last_progress;                // of any attempt
  std::unique_ptr<tracing::Trace> trace;  // null unless it is sampled

  const config::Route& route() const { return *routes.back()->settings; }
  // Anything but a POST is no call, and may be a download that is resumed with another answer.
  bool is_grpc_call() const { return grpc_form != GrpcForm::none && request.method == "POST"; }
  bool is_paused() const {
    return surroundings.flights && surroundings.flights->is_paused(routes.back()->target.get());
  }
  void enter(const std::shared_ptr<const RouteTable>& from, std::size_t index) {
    routes.push_back(from->routes[index]);
    observer.on_route(route().name, *routes.back()->counters);
    table = std::holds_alternative<config::ContinueOnFailure>(route().on_failure) ? from : nullptr;
  }
};

}  // namespace retry_proxy
