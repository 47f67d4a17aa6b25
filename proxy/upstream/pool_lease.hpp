#pragma once

#include "proxy/upstream/reserve.hpp"

namespace retry_proxy {

// Finds a connection to one address for one attempt. It tries to reuse or share one, or else waits for room
// under the limit and dials a new one.
class PoolLease {
 public:
  struct Time {
    TimePoint began;  // the attempt did
    TimePoint deadline;
    bool is_shared = false;  // with other addresses, which may be tried next
    Elapsed patience;        // after which a whole reply would be late
  };

  // The terms must outlive it.
  PoolLease(Pool& pool, std::shared_ptr<Host> host, Task& task, const LeaseTerms& terms, Ties& ties,
            const Time& time);
  ~PoolLease();

  // These four are as in Lease.
  IoStatus poll();
  std::unique_ptr<UpstreamStream> open(const RequestHead& request);
  const Failure& failure() const { return failure_; }
  TimePoint queued_until() const { return queued_until_; }

  bool is_queued() const { return place_in_queue_.is_linked(); }
  // Whether it could use a connection that is open to this other address of its pool.
  bool could_share(const Host& host) const;
  // The time to connect starts afresh after a wait for room, or for a connection that others then filled.
  TimePoint deadline() const { return time_.deadline; }

 private:
  class Call;
  class ForwardedCall;
  class Connecting;

  void share_out_time();
  void restart_time();
  bool reuse_connection();
  bool reuse_shared(Stock& stock);
  bool reuse_idle(Stock& stock);
  bool should_await_dial() const;
  void stop_awaiting_dial();
  IoStatus await_room(Room& room);
  void leave_queue();
  IoStatus poll_connecting();
  IoStatus await_greeting(std::string_view what_for);
  IoStatus fall_back_on_silent_connection();
  IoStatus await_descriptor();
  IoStatus wait_until(TimePoint deadline, std::string_view what_for);
  bool may_use_http2() const;
  bool needs_tunnel() const;
  // Whether its connection leads to an egress proxy that forwards, and not into a tunnel.
  bool is_forwarded() const { return pool_.settings_.is_forwarded && !is_reserved_ && !needs_tunnel(); }
  std::unique_ptr<Dial> dial(Alpn offer);

  Pool& pool_;
  std::shared_ptr<Host> host_;
  Task& task_;
  const LeaseTerms& terms_;
  Ties& ties_;
  Time time_;
  TimePoint host_deadline_;  // for the address to accept the connection
  TimePoint handshake_deadline_;
  WaitList::Place place_;
  WaitList::Place place_in_queue_;
  TimePoint queued_until_ = TimePoint::min();
  std::optional<std::uint64_t> dials_completed_;  // at its address, while it waits to share another's dial
  TimePoint redial_at_ = never;
  bool is_reserved_ = false;  // the connection is the client's own
  std::unique_ptr<Connecting> connecting_;
  std::unique_ptr<PooledWire> own_;
  std::shared_ptr<http2::UpstreamConnection> shared_;
  Failure failure_;
};

}  // namespace retry_proxy
