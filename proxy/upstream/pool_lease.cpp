#include "proxy/upstream/pool_lease.hpp"

#include <algorithm>

#include "proxy/http1/upstream_call.hpp"
#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/egress_dial.hpp"

namespace retry_proxy {

// Puts its connection back on a shelf if the call leaves it fit for another.
class PoolLease::Call : public http1::UpstreamCall {
 public:
  Call(PoolLease& lease, const RequestHead& request)
      : UpstreamCall(lease.own_->wire(), request, lease.pool_.settings_.header_limit, lease.own_->was_idle()),
        pool_(lease.pool_),
        ties_(lease.ties_),
        host_(std::move(lease.host_)),
        connection_(std::move(lease.own_)),
        is_reserved_(lease.is_reserved_ || lease.terms_.signs_in),
        has_authorization_(lease.terms_.has_authorization),
        is_forwarded_(lease.is_forwarded()) {}

  HeadStatus read_head() override {
    const HeadStatus status = UpstreamCall::read_head();
    if (status != HeadStatus::final || !has_authorization_) return status;
    is_challenged_ = response().status == 401;
    // This is how a server says that a scheme has signed the connection in, whatever the scheme's name.
    is_reserved_ = is_reserved_ || iequals(response().fields.find("Persistent-Auth").value_or(""), "true");
    return status;
  }

  ~Call() override {
    if (!leaves_wire_reusable() || will_close_) return;
    // A connection is known to be a tunnel or not by where it is kept. A mistake would show the upstream the
    // proxy's password.
    const bool is_tunnel = !is_forwarded_;
    if (pool_.settings_.is_forwarded && is_tunnel != is_reserved_) return;
    if (!is_reserved_) {
      shelve(host_->stock, pool_.settings_.idle_timeout);
      return;
    }
    Reserve& reserve = Reserve::use(ties_, pool_, host_);
    reserve.signing_in_until = connection_->now() + (is_challenged_ ? Reserve::time_to_sign_in : Duration{0});
    // One connection keeps a client signed in for as long as it stays. Any more are spare.
    shelve(reserve.stock, reserve.stock.idle.empty() ? longest_duration : pool_.settings_.idle_timeout);
  }

 protected:
  bool will_close_ = false;

 private:
  void shelve(Stock& stock, Duration idle_timeout) {
    // Let go well before the upstream does, or a request may cross its close.
    const Timeout theirs = keep_alive_timeout();
    if (theirs) idle_timeout = std::min(idle_timeout, std::max(*theirs / 2, *theirs - Duration{1'000}));
    PooledWire::shelve(std::move(connection_), stock.idle, idle_timeout);
  }

  Pool& pool_;
  Ties& ties_;
  std::shared_ptr<Host> host_;
  std::unique_ptr<PooledWire> connection_;
  bool is_reserved_;
  bool has_authorization_;
  bool is_forwarded_;
  bool is_challenged_ = false;
};

// A call that an egress proxy forwards, and may answer in the upstream's place.
class PoolLease::ForwardedCall final : public Call {
 public:
  ForwardedCall(PoolLease& lease, const RequestHead& request, const config::EgressProxy& proxy)
      : Call(lease, forwarded_request(request, lease.pool_.address(), proxy)),
        proxy_(proxy),
        has_content_(request.content_length.value_or(0) > 0) {}

  HeadStatus read_head() override {
    const HeadStatus status = Call::read_head();
    if (status != HeadStatus::final) return status;
    will_close_ = closes_unannounced(response());
    auto refusal = egress_failure_in(response(), proxy_, has_content_);
    return refusal ? fail(std::move(*refusal)) : status;
  }

 private:
  const config::EgressProxy& proxy_;
  bool has_content_;
};

// A dial, with its claim on the pool's room.
class PoolLease::Connecting {
 public:
  Connecting(PoolLease& lease, ConnectionLimit::Slot room, Alpn offer)
      : slot(std::move(room)),
        dial(lease.dial(offer)),
        pool_(lease.pool_),
        host_(lease.host_),
        others_wait_(offer != Alpn::http1 && !host_->is_being_dialled) {
    if (others_wait_) host_->is_being_dialled = true;
  }

  ~Connecting() {
    if (others_wait_) host_->is_being_dialled = false;
    pool_.awaiting_dial_.wake_all();
    pool_.announce_room();
  }

  ConnectionLimit::Slot slot;
  std::unique_ptr<Dial> dial;

 private:
  Pool& pool_;
  std::shared_ptr<Host> host_;
  bool others_wait_;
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
  place_in_queue_.unlink();
  pool_.announce_room();
}

// An address that swallows packets must leave time for the next.
void PoolLease::share_out_time() {
  host_deadline_ = time_.is_shared ? task_.now() + (time_.deadline - task_.now()) / 2 : time_.deadline;
  // So must one that accepts and says nothing, unless the upstream may simply be far away.
  handshake_deadline_ = time_.patience < host_deadline_ - task_.now() ? host_deadline_ : time_.deadline;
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
  if (reuse_connection()) return IoStatus::ok;
  if (may_use_http2() && !host_->speaks_only_http1 && host_->is_being_dialled &&
      !place_in_queue_.is_linked()) {
    pool_.awaiting_dial_.join(place_);
    return wait_until(host_deadline_, "");
  }
  ConnectionLimit::Slot slot;
  if (const IoStatus status = await_room(slot); status != IoStatus::ok) return status;

  Alpn offer = pool_.settings_.http2 == config::Http2::always ? Alpn::http2 : Alpn::either;
  if (!may_use_http2()) offer = Alpn::http1;
  connecting_ = std::make_unique<Connecting>(*this, std::move(slot), offer);
  return poll_connecting();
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

IoStatus PoolLease::await_room(ConnectionLimit::Slot& slot) {
  slot = pool_.make_room(place_in_queue_.is_linked() ? place_in_queue_.since : task_.now());
  if (!slot) {
    if (!place_in_queue_.is_linked()) pool_.wake();
    (terms_.http1_only ? pool_.upgrades_awaiting_room_ : pool_.awaiting_room_).join(place_in_queue_);
    queued_until_ = task_.now();
    const IoStatus status =
        wait_until(expiry(time_.began, terms_.queue_timeout), "max_connections are all in use");
    failure_.was_queued = status == IoStatus::failed;
    return status;
  }
  if (place_in_queue_.is_linked()) {
    place_in_queue_.unlink();
    pool_.announce_room();
    time_.deadline = expiry(task_.now(), terms_.connect_timeout);
    share_out_time();
  }
  return IoStatus::ok;
}

IoStatus PoolLease::poll_connecting() {
  if (!shared_) {
    Dial& dial = *connecting_->dial;
    const IoStatus status = dial.poll();
    if (status == IoStatus::blocked)
      return wait_until(dial.transport ? handshake_deadline_ : host_deadline_, "");
    if (status == IoStatus::failed) {
      failure_ = dial.failure;
      return status;
    }
    const bool is_http2 =
        may_use_http2() && (dial.chose_http2 || pool_.settings_.http2 == config::Http2::always);
    if (may_use_http2()) host_->speaks_only_http1 = !is_http2;
    if (!is_http2) {
      own_ = std::make_unique<PooledWire>(pool_, connecting_->slot, std::move(dial.transport));
      return IoStatus::ok;
    }
    shared_ = std::make_shared<http2::UpstreamConnection>(
        pool_.loop(), dial.take_wire(), pool_.settings_.header_limit,
        terms_.signs_in ? longest_duration : pool_.settings_.idle_timeout, [&pool = pool_] {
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
    return wait_until(handshake_deadline_, "waiting for HTTP/2 settings");
  }
  Stock& stock = terms_.signs_in ? Reserve::use(ties_, pool_, host_).stock : host_->stock;
  stock.shared.push_back({connecting_->slot, shared_});
  return IoStatus::ok;
}

std::unique_ptr<UpstreamStream> PoolLease::open(const RequestHead& request) {
  if (shared_) return shared_->open(task_, request);
  own_->wire().transport().set_task(&task_);
  if (is_forwarded()) return std::make_unique<ForwardedCall>(*this, request, *pool_.proxy());
  return std::make_unique<Call>(*this, request);
}

}  // namespace retry_proxy
