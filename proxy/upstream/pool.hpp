#pragma once

#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "config/config.hpp"
#include "proxy/message/connector.hpp"
#include "proxy/net/dial.hpp"
#include "proxy/net/name_cache.hpp"
#include "proxy/net/wire.hpp"
#include "proxy/upstream/upstream.hpp"

namespace retry_proxy {

namespace http2 {
class UpstreamConnection;
}

class Pool;
class Reserve;

// An HTTP/1 connection. While idle it watches for the upstream to close it.
class PooledWire final : public Task {
 public:
  using Shelf = std::vector<std::unique_ptr<PooledWire>>;

  PooledWire(Pool& pool, ConnectionLimit::Slot slot, std::unique_ptr<Transport> transport);

  Wire& wire() { return wire_; }
  bool was_idle() const { return shelf_until_ != never; }
  static void shelve(std::unique_ptr<PooledWire> connection, Shelf& shelf, Duration idle_timeout);
  // The one used last, so that spare ones time out. Null if there is none.
  static std::unique_ptr<PooledWire> take(Shelf& shelf, bool check_alive);
  // Closes it, but holds its place under the limit until the upstream has closed its end too. Otherwise the
  // upstream could see the next connection before it saw this one go.
  static void see_off(std::unique_ptr<PooledWire> connection);
  void run() override;

 private:
  Pool& pool_;
  ConnectionLimit::Slot slot_;
  ConnectionLimit::Slot promise_;
  Wire wire_;
  Shelf* shelf_ = nullptr;
  TimePoint shelf_until_ = never;
};

// Connections to one address that are ready for another request.
struct Stock {
  PooledWire::Shelf idle;
  std::vector<std::shared_ptr<http2::UpstreamConnection>> shared;

  // Forgets the HTTP/2 connections that have ended, and counts the rest.
  std::size_t prune_shared();
  // False if all are in use.
  bool close_one();
};

// One address of an upstream, with the connections to it that any client may use.
struct Host {
  SocketAddress address;
  Stock stock;
  TimePoint avoid_until;
  bool speaks_only_http1 = false;
  bool is_being_dialled = false;  // for a connection that others may be able to share
};

struct PoolSettings {
  config::Address address;
  std::optional<TlsPeer> tls;
  config::Http2 http2 = config::Http2::automatic;
  Duration idle_timeout{4'000};
  std::size_t header_limit = 64 << 10;
};

// One worker's connections to one URL. It must outlive its leases and their streams. As a task it deals with
// the upstream's ConnectionLimit: it says who waits here, and closes connections that another pool needs.
class Pool final : private Task {
 public:
  Pool(Loop& loop, const Network& network, std::shared_ptr<Upstream> upstream, PoolSettings settings);
  ~Pool() override;

 private:
  friend class PooledWire;
  friend class PoolLease;
  friend class Reserve;

  void set_addresses(const Lookup& lookup);
  // Null when all have been tried.
  std::shared_ptr<Host> pick_host(Visits& visits, const std::vector<std::shared_ptr<Host>>& failed);
  // Null if there is no room yet. Closes a spare connection if that is what it takes.
  ConnectionLimit::Slot make_room(TimePoint waiting_since);
  // Follows every change in the pool's connections or in who waits for one.
  void announce_room();
  void run() override;
  bool close_spare();
  bool has_spare();
  // Whether HTTP/2 connections take no new streams, so that one of them can empty and close.
  bool is_winding_down() const;
  TimePoint waiting_since() const;

  const Network& network_;
  std::shared_ptr<Upstream> upstream_;
  PoolSettings settings_;
  Doorbell bell_{*this};
  ConnectionLimit::Member member_{bell_.button()};
  // The limit was last told that nobody waits here and that a connection may be spare. It will ring if it
  // wants one, so requests need not take its lock.
  bool limit_will_ring_ = true;
  TimePoint asked_since_ = never;  // to close a connection, when none could be
  std::size_t turn_ = 0;
  WaitList awaiting_room_;
  // Upgrades cannot use room on a shared connection, and must not stand before those that can.
  WaitList upgrades_awaiting_room_;
  WaitList awaiting_dial_;
  PooledWire::Shelf leaving_;
  std::vector<std::shared_ptr<Host>> hosts_;
  std::unordered_set<Reserve*> reserves_;
  std::optional<NameCache> names_;  // absent for an IP address or a Unix socket
  std::string lookup_error_;
};

// Of `count` choices, the one with the lowest cost, ties going to the first from `turn` on.
template <class Cost>
std::size_t cheapest_in_turn(std::size_t count, std::size_t turn, Cost cost) {
  std::size_t best = turn % count;
  for (std::size_t step = 1; step < count; ++step) {
    const std::size_t choice = (turn + step) % count;
    if (cost(choice) < cost(best)) best = choice;
  }
  return best;
}

}  // namespace retry_proxy
