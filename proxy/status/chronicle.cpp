#include "proxy/status/chronicle.hpp"

namespace retry_proxy::status {
namespace {

std::string key_of(const EndpointReading& endpoint) { return endpoint.name + ' ' + endpoint.ip; }

}  // namespace

void Chronicle::sample(const Readings& readings) {
  const Step now = step_at(readings.uptime);
  const Look look{step_, now > step_, readings.uptime};
  const Step oldest = now - steps_kept + 1;

  // What is not moved to these has left the configuration.
  ByIdentity<Route> routes;
  ByIdentity<Endpoints> upstreams;
  Loads loads;
  Totals all = unrouted_.follow(step_, totals_of(readings.unrouted), look.ends_step);
  for (const RouteReading& route : readings.routes) {
    const Totals totals = totals_of(route.counts);
    Totals in_step;
    if (!totals.is_blank()) {
      routes.insert(routes_.extract(route.identity));
      auto& [history, watch] = routes[route.identity];
      all += in_step = history.follow(step_, totals, look.ends_step);
      history.forget_before(oldest);
      watch.see(look, route, in_step);
    }
    add_loads(route, in_step, loads);
  }
  follow_gates(readings, std::move(loads), look);
  upstreams_by_name_.clear();
  for (const UpstreamReading& upstream : readings.upstreams) {
    Endpoints endpoints = follow_endpoints(upstream, look);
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

Chronicle::Endpoints Chronicle::follow_endpoints(const UpstreamReading& upstream, const Look& look) {
  const auto known = upstreams_.find(upstream.identity);
  std::vector<float> usuals;
  if (known != upstreams_.end()) {
    for (const auto& [key, endpoint] : known->second) {
      if (const auto own = endpoint.watch.usual()) usuals.push_back(*own);
    }
  }
  EndpointWatch::Peers peers;
  if (!usuals.empty()) peers.usual = value_at(usuals, (usuals.size() - 1) / 2);

  struct Followed {
    const EndpointReading* reading;
    Endpoint* endpoint;
    Totals in_step;
  };
  std::vector<Followed> followed;
  Endpoints endpoints;
  for (const EndpointReading& reading : upstream.endpoints) {
    const Totals totals = totals_of(reading);
    if (totals.is_blank() && reading.in_flight == 0 && !reading.since) continue;
    const std::string key = key_of(reading);
    if (known != upstreams_.end()) endpoints.insert(known->second.extract(key));
    Endpoint& endpoint = endpoints[key];
    followed.push_back({&reading, &endpoint, endpoint.history.follow(step_, totals, look.ends_step)});
    peers.in_step += followed.back().in_step.time;
  }
  for (const auto& [reading, endpoint, in_step] : followed) {
    endpoint->watch.see(look, *reading, in_step, peers);
    if (!look.ends_step) continue;
    endpoint->history.note_waiting(step_, reading->in_flight);
    endpoint->watch.learn(endpoint->history.slices());
  }
  return endpoints;
}

// A route's counters do not tell its fallback's waits from the others, so those go to the first that has a
// limit.
void Chronicle::add_loads(const RouteReading& route, const Totals& in_step, Loads& loads) {
  const auto add = [&](const void* quotas, const std::string& upstream, std::size_t queued,
                       std::uint64_t waited_ms) {
    if (queued == 0 && waited_ms == 0) return;
    QueueWatch::Load& load = loads[{quotas, upstream}];
    load = {queued, load.waited_ms + waited_ms, load.requests + in_step.counts[Count::all]};
  };
  const std::uint64_t for_turn = in_step.counts[Count::quota_wait_ms];
  const std::uint64_t for_slot = in_step.counts[Count::queue_wait_ms];
  if (route.quotas != nullptr) add(route.quotas, "", route.quota_queued, for_turn);
  if (route.fallback_quotas != nullptr && route.fallback_quotas != route.quotas)
    add(route.fallback_quotas, "", route.fallback_quota_queued.value_or(0),
        route.quotas != nullptr ? 0 : for_turn);
  const bool is_fallbacks = route.fallback_concurrency && !route.concurrency;
  add(nullptr, route.upstream, route.concurrency ? route.concurrency->queued : 0,
      is_fallbacks ? 0 : for_slot);
  if (route.fallback_concurrency)
    add(nullptr, route.fallback_upstream, route.fallback_concurrency->queued, is_fallbacks ? for_slot : 0);
}

void Chronicle::follow_gates(const Readings& readings, Loads loads, const Look& look) {
  for (const UpstreamReading& upstream : readings.upstreams) {
    for (const ConnectionsReading& pool : upstream.connections) {
      if (pool.queued > 0) loads[{nullptr, upstream.name}].queued += pool.queued;
    }
  }
  for (const auto& [gate, load] : loads) gates_[gate];
  for (auto entry = gates_.begin(); entry != gates_.end();) {
    auto& [gate, watch] = *entry;
    watch.see(look, gate.first != nullptr ? "rate_limit" : "concurrency", loads[gate]);
    entry = watch.since() || !watch.spells.all().empty() ? std::next(entry) : gates_.erase(entry);
  }
}

std::span<const Slice> Chronicle::of(const RouteReading& route) const {
  const auto found = routes_.find(route.identity);
  return found == routes_.end() ? std::span<const Slice>() : found->second.history.slices();
}

std::span<const Spell> Chronicle::spells_of(const RouteReading& route) const {
  const auto found = routes_.find(route.identity);
  return found == routes_.end() ? std::span<const Spell>() : found->second.watch.spells.all();
}

const QueueWatch* Chronicle::of(const Gate& gate) const {
  const auto found = gates_.find(gate);
  return found == gates_.end() ? nullptr : &found->second;
}

const Chronicle::Endpoint& Chronicle::of(const std::string& upstream, const EndpointReading& endpoint) const {
  static const Endpoint unused;
  const auto known = upstreams_by_name_.find(upstream);
  if (known == upstreams_by_name_.end()) return unused;
  const auto found = known->second->find(key_of(endpoint));
  return found == known->second->end() ? unused : found->second;
}

}  // namespace retry_proxy::status
