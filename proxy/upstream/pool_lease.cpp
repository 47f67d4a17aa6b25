#include "proxy/upstream/pool_lease.hpp"

#include <algorithm>

#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/egress_dial.hpp"

namespace retry_proxy {
namespace {

constexpr Duration between_tries_for_descriptor{20};

}  // namespace

// A dial, with its claim on the pool's room.
class PoolLease::Connecting {
 public:
  Connecting(PoolLease& lease, Room its_room, Alpn offer)
      : room(std::move(its_room)),
        dial(lease.dial(offer)),
        pool_(lease.pool_),
        host_(lease.host_),
        may_be_shared_(offer != Alpn::http1 && !lease.terms_.signs_in) {
    if (may_be_shared_) ++host_->dials;
  }

  ~Connecting() {
    if (may_be_shared_) --host_->dials;
    pool_.awaiting_dial_.wake_all();
    pool_.announce_room();
  }

  Room room;
  std::unique_ptr<Dial> dial;

 private:
  Pool& pool_;
  std::shared_ptr<Host> host_;
  bool may_be_shared_;
};

PoolLease::PoolLease(Pool& pool, std::shared_ptr<Host> host, Task& task, const LeaseTerms& terms, Ties& ties,
                     const Time& time)
    : pool_(pool),
      host_(std::move(host)),
      task_(task),
      terms_(terms),
      ties_(ties),
      time_(time),
      place_(task),
      place_in_queue_(task) {
  share_out_time();
}

PoolLease::~PoolLease() {
  if (dials_completed_) --host_->sharers;
  leave_queue();
}

void PoolLease::leave_queue() {
  if (is_queued()) --pool_.limit_->queued();
  place_in_queue_.unlink();
  pool_.announce_room();
}

// An address that swallows packets must leave time for the next.
void PoolLease::share_out_time() {
  host_deadline_ = time_.is_shared ? task_.now() + (time_.deadline - task_.now()) / 2 : time_.deadline;
  // So must one that accepts and says nothing, unless the upstream may simply be far away.
  handshake_deadline_ = time_.patience < host_deadline_ - task_.now() ? host_deadline_ : time_.deadline;
}

void PoolLease::restart_time() {
  time_.deadline = expiry(task_.now(), terms_.connect_timeout);
  share_out_time();
}

IoStatus PoolLease::wait_until(TimePoint deadline, std::string_view what_for) {
  if (!task_.reached_or_wake_at(deadline)) return IoStatus::blocked;
  failure_ = {.fault = Fault::connect_timeout, .detail = std::string(what_for), .sent = false};
  if (const auto& proxy = pool_.proxy(); proxy && !is_queued()) failure_ = egress_failure(*proxy, failure_);
  return IoStatus::failed;
}

bool PoolLease::may_use_http2() const {
  const PoolSettings& settings = pool_.settings_;
  return !terms_.http1_only && (settings.http2 == config::Http2::always ||
                                (settings.http2 == config::Http2::automatic && settings.tls));
}

// A proxy that forwards drops upgrades, and may let others use a connection that a client has signed in on.
// Its own answer to TRACE would show the client its password.
bool PoolLease::needs_tunnel() const {
  return pool_.settings_.is_forwarded && (terms_.http1_only || terms_.signs_in || terms_.method == "TRACE");
}

std::unique_ptr<Dial> PoolLease::dial(Alpn offer) {
  PoolSettings& settings = pool_.settings_;
  TlsPeer* const tls = settings.tls ? &*settings.tls : nullptr;
  if (!settings.proxy) return pool_.network_.dial(task_, host_->address, tls, offer);
  return std::make_unique<EgressDial>(
      pool_.network_, task_, host_->address,
      EgressDial::Way{*settings.proxy, settings.address, tls, offer, is_forwarded()});
}

IoStatus PoolLease::poll() {
  place_.unlink();
  if (is_queued()) queued_until_ = task_.now();
  if (connecting_) return poll_connecting();
  if (dials_completed_) stop_awaiting_dial();
  if (reuse_connection()) return IoStatus::ok;
  if (redial_at_ != never && !task_.reached_or_wake_at(redial_at_)) return IoStatus::blocked;
  if (should_await_dial()) {
    ++host_->sharers;
    dials_completed_ = host_->dials_completed;
    pool_.awaiting_dial_.join(place_);
    return wait_until(host_deadline_, "");
  }
  Room room;
  if (const IoStatus status = await_room(room); status != IoStatus::ok) return status;

  Alpn offer = pool_.settings_.http2 == config::Http2::always ? Alpn::http2 : Alpn::either;
  if (!may_use_http2()) offer = Alpn::http1;
  connecting_ = std::make_unique<Connecting>(*this, std::move(room), offer);
  return poll_connecting();
}

// Only as many wait for a dial as its connection is likely to take. The rest dial beside it.
bool PoolLease::should_await_dial() const {
  return may_use_http2() && !terms_.signs_in && !host_->speaks_only_http1 && !is_queued() &&
         host_->sharers < host_->dials * (host_->habits->streams_at_first() - 1);
}

void PoolLease::stop_awaiting_dial() {
  --host_->sharers;
  const bool address_answers = *std::exchange(dials_completed_, {}) != host_->dials_completed;
  if (address_answers && task_.now() < expiry(time_.began, terms_.queue_timeout)) restart_time();
}

bool PoolLease::could_share(const Host& host) const {
  return may_use_http2() && !terms_.signs_in && !pool_.is_winding_down() &&
         std::ranges::any_of(host.stock.shared, &http2::UpstreamConnection::has_room,
                             &Stock::Shared::connection);
}

bool PoolLease::reuse_connection() {
  Reserve* const reserve = Reserve::at(ties_, *host_);
  is_reserved_ = reserve != nullptr && (reuse_shared(reserve->stock) || reuse_idle(reserve->stock));
  if (is_reserved_) return true;
  if (!may_use_http2()) return !needs_tunnel() && reuse_idle(host_->stock);
  return (!terms_.signs_in && !pool_.is_winding_down() && reuse_shared(host_->stock)) ||
         (host_->speaks_only_http1 && reuse_idle(host_->stock));
}

// A shared connection that failed or said GOAWAY has no room, so even a fresh lease may take one that has.
bool PoolLease::reuse_shared(Stock& stock) {
  const auto roomy =
      std::ranges::find_if(stock.shared, &http2::UpstreamConnection::has_room, &Stock::Shared::connection);
  if (may_use_http2() && roomy != stock.shared.end()) shared_ = roomy->connection;
  return shared_ != nullptr;
}

bool PoolLease::reuse_idle(Stock& stock) {
  if (!terms_.fresh) own_ = PooledWire::take(stock.idle, terms_.check_alive);
  return own_ != nullptr;
}

IoStatus PoolLease::await_room(Room& room) {
  room = pool_.make_room(is_queued() ? place_in_queue_.since : task_.now());
  if (!room) {
    if (!is_queued()) {
      pool_.wake();
      ++pool_.limit_->queued();
    }
    (terms_.http1_only ? pool_.upgrades_awaiting_room_ : pool_.awaiting_room_).join(place_in_queue_);
    queued_until_ = task_.now();
    const IoStatus status = wait_until(expiry(time_.began, terms_.queue_timeout),
                                       pool_.lacks_descriptor_ ? "the proxy's file descriptors are all in use"
                                                               : "max_connections are all in use");
    failure_.was_queued = status == IoStatus::failed;
    return status;
  }
  if (is_queued()) {
    leave_queue();
    restart_time();
  }
  return IoStatus::ok;
}

IoStatus PoolLease::poll_connecting() {
  const PoolSettings& settings = pool_.settings_;
  if (!shared_) {
    Dial& dial = *connecting_->dial;
    const IoStatus status = dial.poll();
    if (status == IoStatus::blocked)
      return dial.transport ? await_greeting("") : wait_until(host_deadline_, "");
    if (status == IoStatus::failed) {
      failure_ = dial.failure;
      if (failure_.fault == Fault::refused) return fall_back_on_silent_connection();
      return failure_.fault == Fault::out_of_resources ? await_descriptor() : status;
    }
    if (settings.dead_after) dial.transport->watch_peer(*settings.dead_after);
    const bool is_http2 = may_use_http2() && (dial.chose_http2 || settings.http2 == config::Http2::always);
    if (may_use_http2()) host_->speaks_only_http1 = !is_http2;
    if (!is_http2) {
      ++host_->dials_completed;
      own_ = std::make_unique<PooledWire>(pool_, connecting_->room, std::move(dial.transport));
      return IoStatus::ok;
    }
    // The descriptor is counted for as long as the connection lives, in stock or not.
    shared_ = std::make_shared<http2::UpstreamConnection>(
        pool_.loop(), dial.take_wire(),
        http2::UpstreamConnection::Settings{settings.header_limit,
                                            terms_.signs_in ? longest_duration : settings.idle_timeout,
                                            settings.dead_after, host_->habits},
        [&pool = pool_, descriptor = connecting_->room.descriptor] {
          pool.awaiting_dial_.wake_all();
          pool.announce_room();
        });
  }
  if (shared_->has_ended()) {
    failure_ = shared_->failure();
    return IoStatus::failed;
  }
  if (!shared_->is_ready()) {
    pool_.awaiting_dial_.join(place_);
    return await_greeting("waiting for HTTP/2 settings");
  }
  ++host_->dials_completed;
  Stock& stock = terms_.signs_in ? Reserve::use(ties_, pool_, host_).stock : host_->stock;
  stock.shared.push_back({connecting_->room.connection, shared_});
  return IoStatus::ok;
}

IoStatus PoolLease::await_greeting(std::string_view what_for) {
  const IoStatus status = wait_until(handshake_deadline_, what_for);
  return status == IoStatus::blocked ? status : fall_back_on_silent_connection();
}

// A server that refuses a connection, or accepts one and says nothing, is there but busy. That explains why
// its open connections are silent, and with no other address to try the request is better off on one of
// those.
IoStatus PoolLease::fall_back_on_silent_connection() {
  if (terms_.signs_in || (time_.is_shared && task_.now() < time_.deadline)) return IoStatus::failed;
  for (const Stock::Shared& one : host_->stock.shared) one.connection->trust();
  shared_.reset();
  return reuse_shared(host_->stock) ? IoStatus::ok : IoStatus::failed;
}

// Something outside the budget has taken the descriptors, and will not say when it gives them back.
IoStatus PoolLease::await_descriptor() {
  connecting_.reset();
  redial_at_ = task_.now() + between_tries_for_descriptor;
  if (redial_at_ >= time_.deadline) return IoStatus::failed;
  task_.wake_at(redial_at_);
  return IoStatus::blocked;
}

}  // namespace retry_proxy
