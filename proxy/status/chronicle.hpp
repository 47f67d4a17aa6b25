#pragma once

#include <map>

#include "proxy/status/endpoint_watch.hpp"
#include "proxy/status/watches.hpp"

namespace retry_proxy::status {

// The histories and troubles of the process, its routes and their endpoints, made from readings of the
// counters. Each lasts as long as the counters that it follows, and is made only once those have counted
// something.
class Chronicle {
 public:
  struct Endpoint {
    History history;
    EndpointWatch watch;
  };
  // Where requests wait: for the turns of some quotas, or else for the slots and connections of a named
  // upstream.
  using Gate = std::pair<const void*, std::string>;

  // Call it as each step ends, and with any reading that is to be shown.
  void sample(const Readings& readings);

  std::span<const Slice> of_process() const { return process_.slices(); }
  std::span<const Slice> of(const RouteReading& route) const;
  std::span<const Spell> spells_of(const RouteReading& route) const;
  // Null if nothing has lately waited there.
  const QueueWatch* of(const Gate& gate) const;
  // The upstream is named as in the latest readings.
  const Endpoint& of(const std::string& upstream, const EndpointReading& endpoint) const;

 private:
  template <class Value>
  using ByIdentity = std::map<Identity, Value, std::owner_less<>>;
  using Endpoints = std::map<std::string, Endpoint>;

  using Loads = std::map<Gate, QueueWatch::Load>;
  struct Route {
    History history;
    RouteWatch watch;
  };

  Endpoints follow_endpoints(const UpstreamReading& upstream, const Look& look);
  static void add_loads(const RouteReading& route, const Totals& in_step, Loads& loads);
  void follow_gates(const Readings& readings, Loads loads, const Look& look);

  Step step_ = 0;
  History process_;
  History unrouted_;
  ByIdentity<Route> routes_;
  std::map<Gate, QueueWatch> gates_;
  ByIdentity<Endpoints> upstreams_;
  std::map<std::string, const Endpoints*> upstreams_by_name_;
};

}  // namespace retry_proxy::status
