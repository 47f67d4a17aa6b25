#include "proxy/upstream/pool.hpp"

#include <algorithm>
#include <tuple>

#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/reserve.hpp"

namespace retry_proxy {

PooledWire::PooledWire(Pool& pool, std::unique_ptr<Transport> transport)
    : Task(pool.loop_), pool_(pool), wire_(std::move(transport)) {
  ++pool_.wires_and_dials_;
}

PooledWire::~PooledWire() {
  --pool_.wires_and_dials_;
  pool_.announce_room();
}

void PooledWire::shelve(std::unique_ptr<PooledWire> connection, Shelf& shelf, Duration idle_timeout) {
  PooledWire& self = *connection;
  self.shelf_ = &shelf;
  self.shelf_until_ = self.now() + idle_timeout;
  self.wire_.transport().set_task(&self);
  self.pool_.announce_room();
  shelf.push_back(std::move(connection));
  self.wake();
}

std::unique_ptr<PooledWire> PooledWire::take(Shelf& shelf, bool check_alive) {
  while (!shelf.empty()) {
    std::unique_ptr<PooledWire> connection = std::move(shelf.back());
    shelf.pop_back();
    connection->shelf_ = nullptr;
    if (connection->now() < connection->shelf_until_ &&
        !(check_alive && connection->wire_.transport().has_news())) {
      return connection;
    }
  }
  return nullptr;
}

void PooledWire::run() {
  // Whatever an idle connection says, a close or bytes, ends it.
  if (shelf_ == nullptr || (wire_.fill() == IoStatus::blocked && !reached_or_wake_at(shelf_until_))) return;
  Shelf& shelf = *shelf_;
  shelf.erase(std::ranges::find(shelf, this, &std::unique_ptr<PooledWire>::get));
}

std::size_t Stock::prune_shared() {
  std::erase_if(shared, [](const auto& connection) { return connection->has_ended(); });
  return shared.size();
}

bool Stock::close_one() {
  if (PooledWire::take(idle, false)) return true;
  const auto unused = std::ranges::find_if(shared, &http2::UpstreamConnection::is_unused);
  if (unused == shared.end()) return false;
  shared.erase(unused);
  return true;
}

Pool::Pool(EventLoop& loop, PoolSettings settings) : loop_(loop), settings_(std::move(settings)) {
  const config::Address& address = settings_.address;
  if (!address.unix_path.empty()) {
    set_addresses({{SocketAddress::unix_socket(address.unix_path)}});
  } else if (is_ip_address(address.host)) {
    set_addresses(look_up(address.host, address.port));
  } else {
    names_.emplace(
        loop, [address] { return look_up(address.host, address.port); },
        [this](const Lookup& lookup) { set_addresses(lookup); });
  }
}

Pool::~Pool() {
  for (Reserve* reserve : reserves_) reserve->outlive_pool();
}

void Pool::set_addresses(const Lookup& lookup) {
  lookup_error_ = lookup.error;
  // A resolver that is down says nothing about where the service is.
  if (lookup.addresses.empty() && !lookup.name_unknown) return;
  std::vector<std::shared_ptr<Host>> hosts;
  for (const SocketAddress& address : lookup.addresses) {
    const auto known = std::ranges::find(hosts_, address, [](const auto& host) { return host->address; });
    hosts.push_back(known != hosts_.end() ? *known : std::make_shared<Host>(Host{.address = address}));
  }
  hosts_ = std::move(hosts);
}

std::shared_ptr<Host> Pool::pick_host(Visits& visits, const std::vector<std::shared_ptr<Host>>& failed) {
  if (hosts_.empty()) return nullptr;
  const auto has_failed = [&](const std::shared_ptr<Host>& host) {
    return std::ranges::count(failed, host) > 0;
  };
  const auto& host = hosts_[cheapest_in_turn(hosts_.size(), turn_, [&](std::size_t i) {
    return std::tuple(has_failed(hosts_[i]), hosts_[i]->avoid_until > loop_.now(),
                      visits.count(hosts_[i]->address.hash()));
  })];
  if (has_failed(host)) return nullptr;
  if (hosts_.size() > 1) {
    const auto visited = [&](const auto& other) { return visits.count(other->address.hash()) > 0; };
    if (std::ranges::none_of(hosts_, visited)) ++turn_;
    visits.note(host->address.hash());
  }
  return host;
}

bool Pool::make_room() {
  std::size_t open = wires_and_dials_;
  for (const auto& host : hosts_) open += host->stock.prune_shared();
  if (settings_.max_connections == PoolSettings::unlimited) return true;
  for (Reserve* reserve : reserves_) open += reserve->stock.prune_shared();
  // A client that loses its connection must sign in again, but one that keeps it idle would starve the rest.
  return open < settings_.max_connections ||
         std::ranges::any_of(hosts_, [](const auto& host) { return host->stock.close_one(); }) ||
         std::ranges::any_of(reserves_, [this](Reserve* reserve) {
           return reserve->signing_in_until <= loop_.now() && reserve->stock.close_one();
         });
}

void Pool::announce_room() {
  awaiting_room_.wake_first();
  upgrades_awaiting_room_.wake_first();
}

}  // namespace retry_proxy
