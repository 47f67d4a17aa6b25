#pragma once

#include "proxy/upstream/pool.hpp"

namespace retry_proxy {

// One worker's way to an upstream's endpoints: each URL of the list, or each address of a URL's name. It
// keeps them listed in the upstream's Roster, which makes the choice among them.
class Balancer final : public Connector {
 public:
  struct Entry {
    std::size_t url = 0;         // its place in the upstream's list
    std::shared_ptr<Host> host;  // null for a name that has no address yet
    std::shared_ptr<Replica> replica;
    std::size_t place = 0;                 // names it in a request's Visits, whichever upstream lists it
    std::shared_ptr<EndpointMeter> meter;  // null if nothing is counted
  };

  // There is a pool for each URL, all of one upstream. Attempts are counted only if it is told its worker.
  explicit Balancer(std::vector<std::shared_ptr<Pool>> pools, std::optional<std::size_t> worker = {});
  std::unique_ptr<Lease> lease(Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties) override;

  // Follows the names' latest addresses. Entries and candidates are in the same order, and valid until then.
  void follow_names(TimePoint now);
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Roster::Candidate>& candidates() const { return candidates_; }
  Entry entry_for(std::size_t url, std::shared_ptr<Host> host) const;

  const std::vector<std::shared_ptr<Pool>>& pools() const { return pools_; }
  Roster& roster() const { return pools_.front()->upstream().roster(); }

 private:
  void list_endpoints(TimePoint now);

  std::vector<std::shared_ptr<Pool>> pools_;  // they keep the roster alive, so they outlast the entries
  std::vector<Pool*> named_pools_;
  std::optional<std::size_t> worker_;
  std::uint64_t address_changes_ = 0;  // that the entries reflect
  TimePoint next_refresh_;
  std::vector<Entry> entries_;
  std::vector<Roster::Candidate> candidates_;
};

}  // namespace retry_proxy
