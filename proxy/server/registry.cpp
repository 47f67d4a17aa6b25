#include "proxy/server/registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "proxy/telemetry/changes.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

// This one of an upstream's keys names an object: its own or, until it has one, the last that its routes had.
constexpr std::size_t predecessor_key = 1;

Keys addresses_of(const config::Upstream& upstream) {
  Keys addresses;
  for (const config::Endpoint& endpoint : upstream.endpoints)
    addresses.push_back(to_string(endpoint.address));
  std::ranges::sort(addresses);
  return addresses;
}

std::string protections_of(const config::Upstream& upstream) {
  const Balancing& balancing = upstream.balancing;
  std::string text = fmt::format("{} {} ", static_cast<int>(balancing.balance), balancing.warm_up.count());
  if (const auto& eject = balancing.eject)
    text += fmt::format("e {} {} ", eject->after, eject->duration.count());
  if (const auto& limit = upstream.concurrency)
    text += fmt::format("c {} {} {} ", limit->limit.value_or(0), limit->max_wait.count(), limit->max_queued);
  if (const auto& check = upstream.health_check) {
    text += fmt::format("h {} {} {} {}", check->every.count(), check->timeout.count(),
                        check->path.value_or(""), check->grpc.value_or(""));
  }
  return text;
}

// An endpoint that one proxy or user cannot reach may be well for another.
std::string proxies_of(const config::Upstream& upstream) {
  std::set<std::string> ways;
  for (const config::Endpoint& endpoint : upstream.endpoints) {
    if (!endpoint.proxy) continue;
    ways.insert(
        fmt::format("{} {}", way_to(endpoint.address, endpoint.proxy), endpoint.proxy->authorization));
  }
  return fmt::format("{}", fmt::join(ways, " "));
}

// Headers and paths are left out: routes that differ only in those make the same connections.
Keys keys_of(const config::Upstream& upstream) {
  Keys keys = addresses_of(upstream);
  const config::UpstreamTls& tls = upstream.tls;
  keys.insert(keys.begin(),
              {fmt::format("{} {} {} {} {}\n{}\n{}\n{}\n{}\n{}", fmt::join(keys, " "),
                           upstream.max_connections.value_or(0), static_cast<int>(upstream.http2),
                           upstream.idle_timeout.count(), tls.verify, tls.server_name, tls.ca_file,
                           tls.cert_file, protections_of(upstream), proxies_of(upstream)),
               ""});
  return keys;
}

Keys keys_of(const config::Route& route) {
  if (!route.is_unnamed) return {"named " + route.name};
  const config::Match& match = route.match;
  std::string matched = fmt::format("{} {} {} {}\n{}", match.prefix, match.path, match.host,
                                    fmt::join(match.methods, ","), match.regex ? match.regex->source() : "");
  for (const auto& [name, value] : match.headers) matched += fmt::format("\n{}: {}", name, value);
  return {fmt::format("{}\n\n{}", matched, fmt::join(addresses_of(*route.upstream), " ")), matched};
}

config::LogLevel level_of(bool is_trouble) {
  return is_trouble ? config::LogLevel::warn : config::LogLevel::info;
}

void log_change(const Roster::Reading& endpoint, const std::string& why) {
  const ReplicaName& name = endpoint.name;
  const bool shows_ip = !name.ip.empty() && name.address.find(name.ip) == std::string::npos;
  const std::string line = fmt::format("endpoint {}{} is {}: {}", log::quoted(name.address),
                                       shows_ip ? " at " + name.ip : "", name_of(endpoint.state), why);
  note_change(Change::Kind::endpoint, level_of(endpoint.state != EndpointState::healthy),
              name.address + ' ' + name.ip, line);
}

CircuitWatch::Listener circuit_logger(const config::Route& route) {
  return [name = route.name](CircuitState state, const std::string& why) {
    const std::string_view words = state == CircuitState::half_open ? "half open" : name_of(state);
    note_change(Change::Kind::circuit, level_of(state == CircuitState::open), name,
                fmt::format("circuit of route {} is {}: {}", log::quoted(name), words, why));
  };
}

Slots::Listener limit_logger(const config::Upstream& upstream) {
  const std::size_t others = upstream.endpoints.size() - 1;
  const std::string name = log::quoted(to_string(upstream.endpoints.front().address)) +
                           (others > 0 ? fmt::format(" and {} more", others) : "");
  return [name](std::optional<OverloadEvidence> evidence) {
    static constexpr std::array signs{"its replies keep getting slower",
                                      "attempt after attempt is given up on", "it fails under load"};
    note_change(Change::Kind::limit, level_of(evidence.has_value()), name,
                evidence ? fmt::format("upstream {} is overloaded, and gets a concurrency limit: {}", name,
                                       signs.at(static_cast<std::size_t>(*evidence)))
                         : fmt::format("upstream {} has no learned limit any more", name));
  };
}

// Stated limits come first, from the lowest, then learned ones, then none.
std::size_t laxity_of(const config::Upstream& upstream) {
  return upstream.concurrency ? upstream.concurrency->limit.value_or(SIZE_MAX - 1) : SIZE_MAX;
}

std::string key_of(const std::shared_ptr<Upstream>& upstream) {
  return fmt::format("{}", fmt::ptr(upstream));
}

bool share_an_address(const config::Upstream& one, const config::Upstream& other) {
  return std::ranges::find_first_of(one.endpoints, other.endpoints, {}, &config::Endpoint::address,
                                    &config::Endpoint::address) != one.endpoints.end();
}

void keep_upstreams_that_stay(RouteState& state, const config::Route& route) {
  const auto stays = [](const config::Upstream* old, const config::Upstream* latest) {
    return old != nullptr && latest != nullptr && share_an_address(*old, *latest);
  };
  if (!stays(state.settings->upstream.get(), route.upstream.get())) {
    state.upstream.reset();
    state.quotas.reset();
  }
  if (!stays(state.settings->fallback_upstream(), route.fallback_upstream())) {
    state.fallback_upstream.reset();
    state.fallback_quotas.reset();
  }
}

}  // namespace

const std::vector<RouteState>& Registry::update(std::span<const config::Route> routes, TimePoint now) {
  std::vector<Keys> keys;
  for (const config::Route& route : routes) keys.push_back(keys_of(route));
  std::vector<RouteState> states;
  for (const auto& earlier : pair_up(route_keys_, keys)) {
    const config::Route& route = routes[states.size()];
    RouteState& state = states.emplace_back(earlier ? routes_[*earlier] : RouteState{});
    if (!earlier) state.counters = std::make_shared<std::vector<RouteCounters>>(workers_);
    // What a target has learned is about the servers behind it.
    if (!earlier || !share_an_address(*state.settings->upstream, *route.upstream)) {
      if (earlier) state.target->retire_circuit("the route has another upstream", now);
      state.target = std::make_shared<Target>(workers_);
      if (earlier && route.holds_requests()) state.target->expect_backlog_of(*routes_[*earlier].target);
    }
    if (earlier) keep_upstreams_that_stay(state, route);
    state.target->set_circuit_listener(circuit_logger(route));
    state.target->configure(route.circuit_breaker, route.retry, now);
    state.settings = std::make_shared<const config::Route>(route);
  }
  update_upstreams(states, now);
  quotas_.update(states, now);
  route_keys_ = std::move(keys);
  return routes_ = std::move(states);
}

FleetMember::Named<Target> Registry::holding_targets() const {
  FleetMember::Named<Target> targets;
  // Routes with no name may be alike in all that they are known by, and are then told apart by their order.
  std::map<std::string_view, int> seen;
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    if (!routes_[i].settings->holds_requests()) continue;
    const std::string& key = route_keys_[i].front();
    targets.emplace_back(fmt::format("{} {}", seen[key]++, key), routes_[i].target);
  }
  return targets;
}

void Registry::update_upstreams(std::vector<RouteState>& states, TimePoint now) {
  struct Use {
    const config::Upstream* settings;
    std::shared_ptr<Upstream>* upstream;
    std::size_t place = 0;  // among the distinct upstreams
  };
  std::vector<Use> uses;
  for (RouteState& state : states) {
    uses.push_back({state.settings->upstream.get(), &state.upstream});
    if (const config::Upstream* fallback = state.settings->fallback_upstream())
      uses.push_back({fallback, &state.fallback_upstream});
  }
  // Where routes part, the requests that wait go with the strictest limit, so that no reload lets them loose.
  std::ranges::stable_sort(uses, {}, [](const Use& use) { return laxity_of(*use.settings); });
  std::vector<Keys> keys;
  std::map<std::string, std::size_t> places;
  for (Use& use : uses) {
    Keys own = keys_of(*use.settings);
    const auto [entry, is_new] = places.emplace(own.front(), keys.size());
    if (is_new) keys.push_back(std::move(own));
    use.place = entry->second;
    if (*use.upstream) keys[use.place][predecessor_key] = key_of(*use.upstream);
  }

  std::vector<std::shared_ptr<Upstream>> upstreams;
  for (const auto& earlier : pair_up(upstream_keys_, keys)) {
    const auto known = earlier ? std::exchange(upstreams_[*earlier], {}).lock() : nullptr;
    Keys& own = keys[upstreams.size()];
    own[predecessor_key] =
        key_of(upstreams.emplace_back(known ? known : std::make_shared<Upstream>(log_change)));
  }
  for (const Use& use : uses) {
    *use.upstream = upstreams[use.place];
    upstreams[use.place]->configure(*use.settings, now);
    if (use.settings->concurrency)
      upstreams[use.place]->concurrency().set_listener(limit_logger(*use.settings));
  }
  const auto olds = std::exchange(upstreams_, {upstreams.begin(), upstreams.end()});
  for (std::size_t old = 0; old < olds.size(); ++old) {
    if (olds[old].expired()) continue;
    upstreams_.push_back(olds[old]);
    keys.push_back(std::move(upstream_keys_[old]));
  }
  upstream_keys_ = std::move(keys);
}

}  // namespace retry_proxy
