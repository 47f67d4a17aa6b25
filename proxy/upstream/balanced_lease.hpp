#pragma once

#include "proxy/upstream/balancer.hpp"
#include "proxy/upstream/pool_lease.hpp"

namespace retry_proxy {

// Finds an endpoint for one attempt: it has the roster choose, waits for any lookup, and moves on to another
// for as long as connects fail. A client that has signed in on a connection stays with it.
class BalancedLease final : public Lease {
 public:
  BalancedLease(Balancer& balancer, Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties);

  IoStatus poll() override;
  std::unique_ptr<UpstreamStream> open(const RequestHead& request) override;
  Failure failure() const override { return failure_; }
  std::size_t endpoint() const override { return chosen_.url; }
  std::string_view address() const override;
  TimePoint queued_until() const override { return queued_until_; }

 private:
  enum class State : std::uint8_t { choosing, looking_up, connecting, open };

  // Each gives ok once it has moved to another state.
  IoStatus choose();
  IoStatus await_addresses();
  IoStatus poll_connection();

  void return_to_signed_in_host();
  Roster::Choice ask_roster();
  // With an egress proxy, the name in failure_ was the proxy's.
  IoStatus fail_lookup();
  void book(const Balancer::Entry& entry, const Roster::Choice& choice);
  void settle_on(const Balancer::Entry& entry);
  void connect();
  bool move_to_open_connection();
  // Returns whether another endpoint is worth a try.
  bool give_up_endpoint();
  void count_failure();
  IoStatus wait_for(std::string_view what);
  Pool& pool() const { return *balancer_.pools()[chosen_.url]; }

  Balancer& balancer_;
  Task& task_;
  LeaseTerms terms_;
  Visits& visits_;
  Ties& ties_;
  State state_ = State::choosing;
  TimePoint began_;
  TimePoint deadline_;
  TimePoint queued_until_ = TimePoint::min();
  WaitList::Place place_;
  Balancer::Entry chosen_;
  std::uint64_t address_changes_ = 0;   // of its pool, when it was chosen
  std::vector<std::size_t> ruled_out_;  // by their places
  Elapsed patience_ = longest_duration;
  int long_shots_ = 0;
  std::optional<PoolLease> connection_;
  Failure failure_;
};

}  // namespace retry_proxy
