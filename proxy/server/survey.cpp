#include "proxy/server/survey.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "proxy/upstream/egress.hpp"

namespace retry_proxy {
namespace {

// The gap between the clocks is kept until the wall clock is set, so that one moment always reads the same.
WallTime wall_time_of(TimePoint time) {
  static WallTime::duration gap{0};
  const auto latest = std::chrono::system_clock::now().time_since_epoch() -
                      std::chrono::steady_clock::now().time_since_epoch();
  if (std::chrono::abs(latest - gap) > std::chrono::seconds(1)) gap = latest;
  return WallTime(time.time_since_epoch() + gap);
}

std::optional<WallTime> wall_time_of(std::optional<TimePoint> time) {
  return time ? std::optional(wall_time_of(*time)) : std::nullopt;
}

std::string numbered(const std::string& name, int copy) {
  return copy == 0 ? name : fmt::format("{} ({})", name, copy + 1);
}

// Routes that share an upstream may differ in their URLs' paths and order.
std::span<const EndpointReading> as_listed_by(const config::Upstream& settings,
                                              const UpstreamReading& upstream, Readings& readings) {
  if (&settings == upstream.settings || settings.endpoints == upstream.settings->endpoints)
    return upstream.endpoints;
  std::vector<EndpointReading> endpoints;
  endpoints.reserve(upstream.endpoints.size());
  std::map<std::string, int> copies;
  for (const config::Endpoint& url : settings.endpoints) {
    const std::string way = way_to(url.address, url.proxy);
    const std::string name = numbered(way, copies[way]++);
    for (const EndpointReading& endpoint : upstream.endpoints) {
      if (endpoint.name == name) endpoints.emplace_back(endpoint).url = url.url;
    }
  }
  return *readings.relisted.emplace_back(
      std::make_unique<std::vector<EndpointReading>>(std::move(endpoints)));
}

std::string short_name_of(const config::Upstream& upstream) {
  const std::size_t others = upstream.endpoints.size() - 1;
  return to_string(upstream.endpoints.front().address) +
         (others > 0 ? fmt::format(" and {} more", others) : "");
}

}  // namespace

void Survey::read(const RouteState& state, RouteReading& route) {
  const config::Route& settings = *state.settings;
  route.identity = state.counters;
  route.quotas = state.quotas.get();
  route.fallback_quotas = state.fallback_quotas.get();
  if (settings.circuit_breaker) {
    CircuitWatch::History history = state.target->circuit_history();
    route.circuit_openings = history.openings;
    route.circuit_opened = wall_time_of(history.opened);
    route.circuit_cause = std::move(history.cause);
  }
  if (settings.retry.throttle) route.retries_left = state.target->throttle().retries_left(now_);

  const UpstreamReading& upstream = readings_.upstreams[place_of(state.upstream, *settings.upstream)];
  route.upstream = upstream.name;
  route.endpoints = as_listed_by(*settings.upstream, upstream, readings_);
  route.ejections = upstream.ejections;
  if (state.quotas)
    route.quota_queued = state.quotas->queue().inspect([](std::size_t waiting) { return waiting; });
  const config::Upstream* const other = settings.fallback_upstream();
  if (other == nullptr) return;
  const UpstreamReading& fallback = readings_.upstreams[place_of(state.fallback_upstream, *other)];
  route.fallback_upstream = fallback.name;
  route.fallback_endpoints = as_listed_by(*other, fallback, readings_);
  if (other->concurrency) route.fallback_concurrency = state.fallback_upstream->concurrency().read(now_);
  if (state.fallback_quotas)
    route.fallback_quota_queued =
        state.fallback_quotas->queue().inspect([](std::size_t waiting) { return waiting; });
}

std::size_t Survey::place_of(const std::shared_ptr<Upstream>& shared, const config::Upstream& settings) {
  Upstream& upstream = *shared;
  const auto [place, is_new] = places_.try_emplace(&upstream, readings_.upstreams.size());
  if (!is_new) return place->second;
  const std::string name = short_name_of(settings);
  UpstreamReading& reading = readings_.upstreams.emplace_back();
  reading.name = numbered(name, namesakes_[name]++);
  reading.settings = &settings;
  reading.identity = shared;
  reading.ejections = upstream.roster().ejections();
  const std::vector<Roster::Reading> roll = upstream.roster().read();
  std::map<std::string, int> copies;
  for (const config::Endpoint& url : settings.endpoints)
    read_url(upstream, url, copies[way_to(url.address, url.proxy)]++, roll, reading);
  return place->second;
}

void Survey::read_url(Upstream& upstream, const config::Endpoint& url, int copy,
                      const std::vector<Roster::Reading>& roll, UpstreamReading& reading) const {
  const std::string name = numbered(way_to(url.address, url.proxy), copy);
  if (copy == 0) {
    const auto limit = upstream.limit_for(to_string(url.address));
    reading.connections.push_back({name, limit->open(), limit->queued()});
  }
  for (const Roster::Reading* replica : present_of(url, copy, roll)) {
    Scoreboard::Score score = upstream.scoreboard().read(replica->name);
    reading.endpoints.push_back({.url = url.url,
                                 .ip = replica->name.ip,
                                 .state = replica->state,
                                 .since = wall_time_of(replica->since),
                                 .cause = replica->cause,
                                 .ejections = replica->ejections,
                                 .in_flight = score.in_flight,
                                 .counts = std::move(score.counts),
                                 .failing_since = wall_time_of(score.failing_since),
                                 .name = name,
                                 .lags = replica->lags});
  }
}

// A worker follows a name only when it has a request, so the roster may still list addresses that have gone,
// or the stand-in for a name that has since been resolved.
std::vector<const Roster::Reading*> Survey::present_of(const config::Endpoint& url, int copy,
                                                       const std::vector<Roster::Reading>& roll) const {
  const config::Address& hop = first_hop(url.address, url.proxy);
  std::vector<std::string> ips;
  if (hop.unix_path.empty() && !is_ip_address(hop.host)) {
    for (const SocketAddress& address : names_.find(hop.host)->last_known().addresses)
      ips.push_back(address.ip());
  }
  const std::string way = way_to(url.address, url.proxy);
  std::vector<const Roster::Reading*> current;
  std::vector<const Roster::Reading*> others;
  for (const Roster::Reading& replica : roll) {
    if (replica.name.copy != copy || replica.name.address != way) continue;
    (std::ranges::count(ips, replica.name.ip) > 0 ? current : others).push_back(&replica);
  }
  if (!current.empty()) return current;
  // The stand-in has no IP address, and so sorts first.
  if (!others.empty() && others.front()->name.is_unresolved) others.resize(1);
  return others;
}

}  // namespace retry_proxy
