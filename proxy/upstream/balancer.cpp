#include "proxy/upstream/balancer.hpp"

#include "proxy/upstream/pool_lease.hpp"

namespace retry_proxy {

std::unique_ptr<Lease> Balancer::lease(Task& task, const LeaseTerms& terms, Visits& visits) {
  std::size_t choice = 0;
  if (pools_.size() > 1) {
    const auto place_of = [this](std::size_t i) { return std::hash<Pool*>{}(pools_[i]); };
    choice = cheapest_in_turn(pools_.size(), turn_, [&](std::size_t i) { return visits.count(place_of(i)); });
    // If retries moved the turn too, a dead URL would come first for every request.
    if (visits.empty()) ++turn_;
    visits.note(place_of(choice));
  }
  return std::make_unique<PoolLease>(*pools_[choice], choice, task, terms, visits);
}

}  // namespace retry_proxy
