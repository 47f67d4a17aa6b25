#pragma once

#include "proxy/upstream/reserve.hpp"

namespace retry_proxy {

// Finds a connection for one attempt. It looks the name up, and then at each address in turn tries to reuse
// or share a connection, or else waits for room under the limit and dials a new one.
class PoolLease final : public Lease {
 public:
  PoolLease(Pool& pool, std::size_t endpoint, Task& task, const LeaseTerms& terms, Visits& visits,
            Ties& ties);
  ~PoolLease() override;

  IoStatus poll() override;
  std::unique_ptr<UpstreamStream> open(const RequestHead& request) override;
  Failure failure() const override { return failure_; }
  std::size_t endpoint() const override { return endpoint_; }
  TimePoint queued_until() const override { return queued_until_; }

 private:
  class Call;
  class Connecting;

  void return_to_signed_in_host();
  void share_out_time();
  IoStatus await_addresses();
  IoStatus poll_host();
  bool reuse_connection();
  bool reuse_shared(Stock& stock);
  bool reuse_idle(Stock& stock);
  IoStatus await_room(ConnectionLimit::Slot& slot);
  IoStatus poll_connecting();
  IoStatus wait_until(TimePoint deadline, std::string_view what_for);
  bool may_use_http2() const;

  Pool& pool_;
  std::size_t endpoint_;
  Task& task_;
  LeaseTerms terms_;
  Visits& visits_;
  Ties& ties_;
  TimePoint began_;
  TimePoint deadline_;
  TimePoint host_deadline_;  // for the present address to accept the connection
  WaitList::Place place_;
  WaitList::Place place_in_queue_;
  std::shared_ptr<Host> host_;
  TimePoint queued_until_ = TimePoint::min();
  bool is_reserved_ = false;  // the connection is the client's own
  std::vector<std::shared_ptr<Host>> failed_hosts_;
  std::unique_ptr<Connecting> connecting_;
  std::unique_ptr<PooledWire> own_;
  std::shared_ptr<http2::UpstreamConnection> shared_;
  Failure failure_;
};

}  // namespace retry_proxy
