#include "proxy/upstream/health_checker.hpp"

#include "proxy/upstream/egress.hpp"

namespace retry_proxy {
namespace {

constexpr Duration between_lookups{1'000};

}  // namespace

HealthChecker::HealthChecker(Loop& loop, Network network, std::shared_ptr<Upstream> upstream,
                             config::Upstream settings, const TlsContext* tls)
    : Task(loop),
      network_(std::move(network)),
      upstream_(std::move(upstream)),
      settings_(std::move(settings)) {
  for (const config::Endpoint& endpoint : settings_.endpoints) {
    const config::Address& address = first_hop(endpoint.address, endpoint.proxy);
    const auto [entry, is_new] = urls_.try_emplace(way_to(endpoint.address, endpoint.proxy), endpoint);
    if (!is_new) continue;
    Url& url = entry->second;
    if (endpoint.tls) url.tls = TlsPeer{*tls, settings_.server_name_of(endpoint)};
    if (!address.unix_path.empty() || is_ip_address(address.host)) continue;
    url.names.emplace(loop, network_.names->find(address.host), address.port,
                      [this, &url](const Lookup& lookup) { enlist(url, lookup); });
  }
  upstream_->roster().set_check_bell(bell_.button());
  wake();
}

void HealthChecker::enlist(Url& url, const Lookup& lookup) {
  std::vector<std::shared_ptr<Replica>> replicas;
  replicas.reserve(lookup.addresses.size());
  for (const SocketAddress& address : lookup.addresses) {
    replicas.push_back(upstream_->roster().enlist(
        {.address = way_to(url.endpoint.address, url.endpoint.proxy), .ip = address.ip()}, now()));
  }
  url.replicas = std::move(replicas);
}

void HealthChecker::run() {
  wake_at(now() + between_lookups);
  for (auto& [address, url] : urls_) {
    if (url.names) url.names->refresh_if_stale();
  }
  auto old = std::exchange(rotas_, {});
  for (const Roster::Reading& reading : upstream_->roster().read()) {
    const auto url = urls_.find(reading.name.address);
    if (url == urls_.end() || reading.name.is_unresolved) continue;
    std::unique_ptr<Rota>& rota = rotas_[reading.name] = std::move(old[reading.name]);
    // An address that has left and come back is new to the roster, and cannot wait for its old turn.
    if (!rota || (reading.state == EndpointState::unchecked && !rota->is_checking()))
      rota = std::make_unique<Rota>(*this, url->second, reading.name);
  }
}

HealthChecker::Rota::Rota(HealthChecker& checker, Url& url, const ReplicaName& name)
    : Task(checker.loop()), checker_(checker), url_(url), name_(name) {
  wake();
}

void HealthChecker::Rota::run() {
  if (!probe_) {
    if (!reached_or_wake_at(due_)) return;
    due_ = now() + checker_.settings_.health_check->every;
    const config::Address& address = first_hop(url_.endpoint.address, url_.endpoint.proxy);
    const Lookup lookup = name_.ip.empty() ? Lookup{{SocketAddress::unix_socket(address.unix_path)}}
                                           : look_up(name_.ip, address.port);
    if (lookup.addresses.empty()) return wake_at(due_);
    probe_.emplace(*this, checker_.network_,
                   HealthProbe::Subject{checker_.settings_, url_.endpoint, url_.tls ? &*url_.tls : nullptr},
                   lookup.addresses.front());
  }
  const auto verdict = probe_->poll();
  if (!verdict) return;
  probe_.reset();
  if (!verdict->is_our_doing) checker_.upstream_->roster().on_check(name_, verdict->fault, now());
  wake_at(due_);
}

}  // namespace retry_proxy
