#pragma once

#include <map>

#include "proxy/status/history.hpp"

namespace retry_proxy::status {

// The histories of the process, its routes and their endpoints, made from readings of the counters. Each
// lasts as long as the counters that it follows, and is made only once those have counted something.
class Chronicle {
 public:
  struct Endpoint {
    History history;
    // Attempts have been waiting there since this step, and none has been answered.
    std::optional<Step> silent_since;
  };

  // Call it as each step ends, and with any reading that is to be shown.
  void sample(const Readings& readings);

  std::span<const Slice> of_process() const { return process_.slices(); }
  std::span<const Slice> of(const RouteReading& route) const;
  // The upstream is named as in the latest readings.
  const Endpoint& of(const std::string& upstream, const EndpointReading& endpoint) const;

 private:
  template <class Value>
  using ByIdentity = std::map<Identity, Value, std::owner_less<>>;
  using Endpoints = std::map<std::string, Endpoint>;

  Endpoints follow_endpoints(const UpstreamReading& upstream, bool ends_step);

  Step step_ = 0;
  History process_;
  History unrouted_;
  ByIdentity<History> routes_;
  ByIdentity<Endpoints> upstreams_;
  std::map<std::string, const Endpoints*> upstreams_by_name_;
};

}  // namespace retry_proxy::status
