#pragma once

#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "config/config.hpp"
#include "proxy/http2/habits.hpp"
#include "proxy/message/connector.hpp"
#include "proxy/net/dial.hpp"
#include "proxy/net/name_cache.hpp"
#include "proxy/net/wire.hpp"
#include "proxy/upstream/descriptor_budget.hpp"
#include "proxy/upstream/upstream.hpp"

namespace retry_proxy {

namespace http2 {
class UpstreamConnection;
}

class Pool;
class Reserve;

// One connection's place under max_connections and in the budget of descriptors. It has both or neither.
struct Room {
  ConnectionLimit::Slot connection;
  ConnectionLimit::Slot descriptor;

  explicit operator bool() const { return connection != nullptr; }
};

// An HTTP/1 connection. It belongs to one attempt or, while idle, to a shelf, where it watches for the
// upstream to close it.
class PooledWire final : public Task {
 public:
  using Shelf = std::vector<std::unique_ptr<PooledWire>>;

  PooledWire(Pool& pool, Room room, std::unique_ptr<Transport> transport);

  Wire& wire() { return wire_; }
  bool was_idle() const { return shelf_until_ != never; }
  // Makes it idle. It takes itself off the shelf when the upstream closes it or the time is up.
  static void shelve(std::unique_ptr<PooledWire> connection, Shelf& shelf, Duration idle_timeout);
  // Gives the one that was used last, so that spare ones time out, or null if there is none.
  static std::unique_ptr<PooledWire> take(Shelf& shelf, bool check_alive);
  // Closes it, but holds its place under the limit until the upstream has closed its end too. Otherwise the
  // upstream could see the next connection before it saw this one go.
  static void see_off(std::unique_ptr<PooledWire> connection);
  void run() override;

 private:
  Pool& pool_;
  Room room_;
  Room promise_;
  Wire wire_;
  Shelf* shelf_ = nullptr;
  TimePoint shelf_until_ = never;
};

// Connections to one address that are ready for another request.
struct Stock {
  // An HTTP/2 connection counts against the limit only while it is in stock. Its streams keep it open after
  // that, and one of them may last for days, during which no new request could have its room.
  struct Shared {
    ConnectionLimit::Slot slot;
    std::shared_ptr<http2::UpstreamConnection> connection;
  };

  PooledWire::Shelf idle;
  std::vector<Shared> shared;

  // Forgets the HTTP/2 connections that will take no more streams, and counts the rest.
  std::size_t prune_shared();
  // Gives up one connection that is not in use or, if `even_busy`, an HTTP/2 one that is. False if it cannot.
  bool release_one(bool even_busy);
};

// One address of an upstream, with the connections to it that any client may use.
struct Host {
  SocketAddress address;
  Stock stock;
  std::size_t place = address.hash();
  std::string ip = address.ip();
  bool speaks_only_http1 = false;
  std::shared_ptr<http2::Habits> habits = std::make_shared<http2::Habits>();
  // These count dials whose connection others may be able to share, and the leases that wait to share one.
  std::size_t dials = 0;
  std::size_t sharers = 0;
  std::uint64_t dials_completed = 0;
};

struct PoolSettings {
  config::Address address;
  std::optional<TlsPeer> tls;
  config::Http2 http2 = config::Http2::automatic;
  Duration idle_timeout{4'000};
  Timeout dead_after;
  std::size_t header_limit = 64 << 10;
  // With a proxy, the pool's hosts are the proxy's addresses.
  std::optional<config::EgressProxy> proxy;
  // The hosts' connections carry requests for the proxy to forward. Those of reserves are still tunnels.
  bool is_forwarded = false;
};

// One worker's connections to one URL. It must outlive its leases and their streams. As a task it deals with
// that URL's ConnectionLimit and the descriptors': it says who waits here, and closes connections that
// another pool needs.
class Pool final : private Task {
 public:
  Pool(Loop& loop, const Network& network, DescriptorBudget& descriptors, std::shared_ptr<Upstream> upstream,
       PoolSettings settings);
  ~Pool() override;

  std::size_t place() const { return place_; }
  // A retired pool serves only requests from before a reload, so it yields its room to the one that follows.
  void set_retired(bool is_retired);
  // Makes later requests dial anew. An HTTP/2 connection stays open for the streams that it has.
  void close_connections();
  const config::Address& address() const { return settings_.address; }
  const std::optional<config::EgressProxy>& proxy() const { return settings_.proxy; }
  Upstream& upstream() const { return *upstream_; }
  using Task::loop;
  // Lets go of an address's HTTP/2 connections, which stay open for the streams that they have.
  void retire_shared(Host& host);

  // Null for an IP address or a Unix socket.
  NameCache* names() { return names_ ? &*names_ : nullptr; }
  const std::vector<std::shared_ptr<Host>>& hosts() const { return hosts_; }
  std::uint64_t address_changes() const { return address_changes_; }
  const std::string& lookup_error() const { return lookup_error_; }

 private:
  friend class PooledWire;
  friend class PoolLease;
  friend class Reserve;

  void set_addresses(const Lookup& lookup);
  // Empty if there is no room yet. Closes a spare connection if that is what it takes.
  Room make_room(TimePoint waiting_since);
  Room take_room(TimePoint waiting_since);
  // Must be called after every change in the pool's connections or in who waits for one.
  void announce_room();
  void run() override;
  bool close_spare(bool even_busy);
  bool has_spare();
  // Whether HTTP/2 connections take no new streams, so that one of them can empty and close.
  bool is_winding_down() const;
  TimePoint waiting_since() const;

  const Network& network_;
  DescriptorBudget& budget_;
  ConnectionLimit& descriptors_ = budget_.upstreams();
  std::shared_ptr<Upstream> upstream_;  // kept so that a later reload can find it again
  PoolSettings settings_;
  std::shared_ptr<ConnectionLimit> limit_ = upstream_->limit_for(to_string(settings_.address));
  std::size_t place_ = std::hash<std::string>{}(to_string(settings_.address));
  bool is_retired_ = false;
  Doorbell bell_{*this};
  ConnectionLimit::Member member_{bell_.button()};
  ConnectionLimit::Member budget_member_{bell_.button()};
  std::size_t descriptors_held_ = 0;
  // Those who wait do so for a descriptor. Only the limit that stops them is told of them, or they would
  // stand in the way of other pools at a limit that has room.
  bool lacks_descriptor_ = false;
  // The limits were last told that nobody waits here and that a connection may be spare. They will ring if
  // they want one, so requests need not take their locks.
  bool limit_will_ring_ = true;
  TimePoint asked_since_ = never;  // the limit wants a connection closed, and all are busy
  WaitList awaiting_room_;
  // Upgrades cannot use room on a shared connection, and must not stand before those that can.
  WaitList upgrades_awaiting_room_;
  WaitList awaiting_dial_;
  PooledWire::Shelf leaving_;  // see PooledWire::see_off()
  std::vector<std::shared_ptr<Host>> hosts_;
  std::unordered_set<Reserve*> reserves_;
  std::optional<NameCache> names_;
  std::uint64_t address_changes_ = 0;
  std::string lookup_error_;
};

}  // namespace retry_proxy
