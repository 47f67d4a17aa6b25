// The calls that a lease opens on its connection, and what becomes of the connection afterwards.
#include <algorithm>

#include "proxy/http1/upstream_call.hpp"
#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/pool_lease.hpp"

namespace retry_proxy {

// Puts its connection back on a shelf if the call leaves it fit for another.
class PoolLease::Call : public http1::UpstreamCall {
 public:
  Call(PoolLease& lease, const RequestHead& request)
      : UpstreamCall(lease.own_->wire(), request, lease.pool_.settings_.header_limit, lease.own_->was_idle()),
        pool_(lease.pool_),
        task_(lease.task_),
        look_at_(expiry(task_.now(), pool_.settings_.dead_after)),
        ties_(lease.ties_),
        host_(std::move(lease.host_)),
        connection_(std::move(lease.own_)),
        is_reserved_(lease.is_reserved_ || lease.terms_.signs_in),
        has_authorization_(lease.terms_.has_authorization),
        is_forwarded_(lease.is_forwarded()) {}

  HeadStatus read_head() override {
    const HeadStatus status = UpstreamCall::read_head();
    if (status == HeadStatus::pending && task_.reached_or_wake_at(look_at_)) return look_for_life();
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
  // TCP's keepalive rests while bytes are unacknowledged, and the kernel resends those for a quarter of an
  // hour.
  HeadStatus look_for_life() {
    const Duration dead_after = *pool_.settings_.dead_after;
    task_.wake_at(look_at_ = task_.now() + dead_after);
    if (!connection_->wire().transport().has_lost_peer(dead_after)) return HeadStatus::pending;
    connection_->wire().transport().reset_on_close();
    Failure failure = silent_peer();
    failure.stale = connection_->was_idle();
    return fail(std::move(failure));
  }

  void shelve(Stock& stock, Duration idle_timeout) {
    // Let go well before the upstream does, or a request may cross its close.
    const Timeout theirs = keep_alive_timeout();
    if (theirs) idle_timeout = std::min(idle_timeout, std::max(*theirs / 2, *theirs - Duration{1'000}));
    PooledWire::shelve(std::move(connection_), stock.idle, idle_timeout);
  }

  Pool& pool_;
  Task& task_;
  TimePoint look_at_;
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

std::unique_ptr<UpstreamStream> PoolLease::open(const RequestHead& request) {
  if (shared_) return shared_->open(task_, request);
  own_->wire().transport().set_task(&task_);
  if (is_forwarded()) return std::make_unique<ForwardedCall>(*this, request, *pool_.proxy());
  return std::make_unique<Call>(*this, request);
}

}  // namespace retry_proxy
