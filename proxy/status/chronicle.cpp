#include "proxy/status/chronicle.hpp"

namespace retry_proxy::status {
namespace {

std::string key_of(const EndpointReading& endpoint) { return endpoint.name + ' ' + endpoint.ip; }

}  // namespace

void Chronicle::sample(const Readings& readings) {
  const Step now = step_at(readings.uptime);
  const bool ends_step = now > step_;
  const Step oldest = now - steps_kept + 1;

  // What is not moved to these has left the configuration.
  ByIdentity<History> routes;
  ByIdentity<Endpoints> upstreams;
  Totals all = unrouted_.follow(step_, totals_of(readings.unrouted), ends_step);
  for (const RouteReading& route : readings.routes) {
    const Totals totals = totals_of(route.counts);
    if (totals.is_blank()) continue;
    routes.insert(routes_.extract(route.identity));
    History& history = routes[route.identity];
    all += history.follow(step_, totals, ends_step);
    history.forget_before(oldest);
  }
  upstreams_by_name_.clear();
  for (const UpstreamReading& upstream : readings.upstreams) {
    Endpoints endpoints = follow_endpoints(upstream, ends_step);
    if (endpoints.empty()) continue;
    for (auto& [key, endpoint] : endpoints) endpoint.history.forget_before(oldest);
    upstreams_by_name_[upstream.name] = &(upstreams[upstream.identity] = std::move(endpoints));
  }
  process_.put(step_, all);
  process_.forget_before(oldest);
  unrouted_.forget_before(now);
  routes_ = std::move(routes);
  upstreams_ = std::move(upstreams);
  step_ = now;
}

Chronicle::Endpoints Chronicle::follow_endpoints(const UpstreamReading& upstream, bool ends_step) {
  Endpoints endpoints;
  const auto known = upstreams_.find(upstream.identity);
  for (const EndpointReading& reading : upstream.endpoints) {
    const Totals totals = totals_of(reading);
    if (totals.is_blank() && reading.in_flight == 0) continue;
    const std::string key = key_of(reading);
    if (known != upstreams_.end()) endpoints.insert(known->second.extract(key));
    Endpoint& endpoint = endpoints[key];
    const Totals in_step = endpoint.history.follow(step_, totals, ends_step);
    if (reading.in_flight == 0 || in_step.counts[Count::timed] > 0) {
      endpoint.silent_since.reset();
    } else if (ends_step && !endpoint.silent_since) {
      endpoint.silent_since = step_ + 1;
    }
  }
  return endpoints;
}

std::span<const Slice> Chronicle::of(const RouteReading& route) const {
  const auto found = routes_.find(route.identity);
  return found == routes_.end() ? std::span<const Slice>() : found->second.slices();
}

const Chronicle::Endpoint& Chronicle::of(const std::string& upstream, const EndpointReading& endpoint) const {
  static const Endpoint unused;
  const auto known = upstreams_by_name_.find(upstream);
  if (known == upstreams_by_name_.end()) return unused;
  const auto found = known->second->find(key_of(endpoint));
  return found == known->second->end() ? unused : found->second;
}

}  // namespace retry_proxy::status
