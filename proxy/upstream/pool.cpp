#include "proxy/upstream/pool.hpp"

#include <algorithm>

#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/reserve.hpp"

namespace retry_proxy {
namespace {

constexpr Duration patience_with_close{250};
// A connection that has not emptied by then carries a long stream, and stopping others for it helps nobody.
constexpr Duration longest_wind_down{5'000};

}  // namespace

PooledWire::PooledWire(Pool& pool, Room room, std::unique_ptr<Transport> transport)
    : Task(pool.loop()), pool_(pool), room_(std::move(room)), wire_(std::move(transport)) {}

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

void PooledWire::see_off(std::unique_ptr<PooledWire> connection) {
  Pool& pool = connection->pool_;
  connection->promise_ = {pool.limit_->promise_room(), pool.descriptors_.promise_room()};
  connection->wire_.transport().shutdown_write();
  shelve(std::move(connection), pool.leaving_, patience_with_close);
}

void PooledWire::run() {
  // Whatever an idle connection says, a close or bytes, ends it.
  if (shelf_ == nullptr || (wire_.fill() == IoStatus::blocked && !reached_or_wake_at(shelf_until_))) return;
  Shelf& shelf = *shelf_;
  shelf.erase(std::ranges::find(shelf, this, &std::unique_ptr<PooledWire>::get));
}

std::size_t Stock::prune_shared() {
  std::erase_if(shared, [](const Shared& one) { return one.connection->is_spent(); });
  return shared.size();
}

bool Stock::release_one(bool even_busy) {
  if (auto connection = PooledWire::take(idle, false)) {
    PooledWire::see_off(std::move(connection));
    return true;
  }
  const auto spare = std::ranges::find_if(
      shared, [&](const Shared& one) { return even_busy || one.connection->is_unused(); });
  if (spare == shared.end()) return false;
  shared.erase(spare);
  return true;
}

Pool::Pool(Loop& loop, const Network& network, DescriptorBudget& descriptors,
           std::shared_ptr<Upstream> upstream, PoolSettings settings)
    : Task(loop),
      network_(network),
      budget_(descriptors),
      upstream_(std::move(upstream)),
      settings_(std::move(settings)) {
  limit_->join(member_);
  descriptors_.join(budget_member_);
  const config::Address& address = first_hop(settings_.address, settings_.proxy);
  if (!address.unix_path.empty()) {
    set_addresses({{SocketAddress::unix_socket(address.unix_path)}});
  } else if (is_ip_address(address.host)) {
    set_addresses(look_up(address.host, address.port));
  } else {
    names_.emplace(loop, network.names->find(address.host), address.port,
                   [this](const Lookup& lookup) { set_addresses(lookup); });
  }
}

Pool::~Pool() {
  limit_->leave(member_);
  descriptors_.leave(budget_member_);
  for (Reserve* reserve : reserves_) reserve->outlive_pool();
}

void Pool::set_retired(bool is_retired) {
  is_retired_ = is_retired;
  announce_room();
}

void Pool::close_connections() {
  while (close_spare(true)) continue;
  announce_room();
}

void Pool::retire_shared(Host& host) {
  host.stock.shared.clear();
  wake();
}

void Pool::set_addresses(const Lookup& lookup) {
  lookup_error_ = lookup.error;
  std::vector<std::shared_ptr<Host>> hosts;
  for (const SocketAddress& address : lookup.addresses) {
    const auto known = std::ranges::find(hosts_, address, [](const auto& host) { return host->address; });
    hosts.push_back(known != hosts_.end() ? *known : std::make_shared<Host>(Host{.address = address}));
  }
  if (hosts != hosts_) ++address_changes_;
  hosts_ = std::move(hosts);
}

Room Pool::make_room(TimePoint waiting_since) {
  for (const auto& host : hosts_) host->stock.prune_shared();
  if (Room room = take_room(waiting_since)) return room;
  if (has_spare() && leaving_.empty()) close_spare(false);
  return take_room(waiting_since);
}

Room Pool::take_room(TimePoint waiting_since) {
  const ConnectionLimit::Slot connection = limit_->take(member_, waiting_since);
  const std::size_t grace = budget_.grace_for(descriptors_held_);
  const ConnectionLimit::Slot descriptor =
      connection ? descriptors_.take(budget_member_, waiting_since, grace) : nullptr;
  const bool lacks_descriptor = connection && !descriptor;
  if (std::exchange(lacks_descriptor_, lacks_descriptor) != lacks_descriptor) wake();
  if (!descriptor) return {};
  ++descriptors_held_;
  const auto give_back = [descriptor](Pool* pool) {
    // The budget rings only when it has room, and does not know that this pool may now have grace.
    --pool->descriptors_held_;
    if (pool->lacks_descriptor_) pool->wake();
  };
  return {connection, {this, give_back}};
}

// It also forgets the HTTP/2 connections that are spent, which frees their room.
bool Pool::has_spare() {
  std::size_t count = 0;
  for (const auto& host : hosts_) count += host->stock.idle.size() + host->stock.prune_shared();
  for (Reserve* reserve : reserves_) count += reserve->stock.idle.size() + reserve->stock.prune_shared();
  return count > 0;
}

bool Pool::close_spare(bool even_busy) {
  // A client that loses its connection must sign in again, but one that keeps it idle would starve the rest.
  return std::ranges::any_of(hosts_, [&](const auto& host) { return host->stock.release_one(even_busy); }) ||
         std::ranges::any_of(reserves_, [&](Reserve* reserve) {
           return reserve->signing_in_until <= now() && reserve->stock.release_one(even_busy);
         });
}

void Pool::announce_room() {
  if (!limit_will_ring_ || asked_since_ != never || waiting_since() != never) wake();
}

void Pool::run() {
  const bool offers = has_spare();
  const bool is_asked = limit_->review(member_, lacks_descriptor_ ? never : waiting_since(), offers);
  const bool is_pressed =
      descriptors_.review(budget_member_, lacks_descriptor_ ? waiting_since() : never, offers);
  limit_will_ring_ = offers && waiting_since() == never && !is_pressed;
  if ((is_asked && close_spare(is_retired_)) || (is_pressed && close_spare(false))) {
    asked_since_ = never;
    return wake();
  }
  asked_since_ = is_asked ? std::min(asked_since_, now()) : never;
  // Nothing announces the end of a wind-down, that a client has let its time to sign in pass, or that one has
  // left and freed a descriptor.
  if (is_asked || waiting_since() != never) wake_at(now() + Reserve::time_to_sign_in);
  awaiting_room_.wake_first();
  upgrades_awaiting_room_.wake_first();
}

bool Pool::is_winding_down() const {
  return asked_since_ != never && now() < asked_since_ + longest_wind_down;
}

TimePoint Pool::waiting_since() const {
  return std::min(awaiting_room_.waiting_since(), upgrades_awaiting_room_.waiting_since());
}

}  // namespace retry_proxy
