#include "proxy/server/snapshot.hpp"

#include <algorithm>

namespace retry_proxy {

Snapshot::Snapshot(config::Config settings, std::size_t workers, const Snapshot* previous)
    : config_(std::move(settings)), router_(config_.routes) {
  load_certificates();
  carry_over_states(workers, previous);
}

// Only what a route needs: the system's authorities alone take 4 MiB.
void Snapshot::load_certificates() {
  if (config_.tls) server_tls_ = TlsContext::for_server(config_.tls->cert_file, config_.tls->key_file);
  for (const config::Route& route : config_.routes) {
    for (const config::Upstream* upstream : {route.upstream.get(), route.fallback_upstream()}) {
      if (upstream == nullptr || std::ranges::none_of(upstream->endpoints, &config::Endpoint::tls)) continue;
      const TlsKey key = key_of(upstream->tls);
      if (!client_tls_.contains(key)) client_tls_.emplace(key, std::apply(TlsContext::for_client, key));
    }
  }
}

void Snapshot::carry_over_states(std::size_t workers, const Snapshot* previous) {
  std::unordered_map<std::string_view, RouteState> known;
  for (std::size_t i = 0; previous != nullptr && i < previous->states_.size(); ++i) {
    known[previous->config_.routes[i].name] = previous->states_[i];
  }
  for (const config::Route& route : config_.routes) {
    RouteState& state = states_.emplace_back(known[route.name]);
    if (!state.counters) state.counters = std::make_shared<std::vector<RouteCounters>>(workers);
    if (!state.target) state.target = std::make_shared<Target>(workers);
    state.target->configure(route.circuit_breaker, route.retry, std::chrono::steady_clock::now());
  }
}

}  // namespace retry_proxy
