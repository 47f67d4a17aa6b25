#include "proxy/upstream/balancer.hpp"

#include <algorithm>

#include "proxy/upstream/pool_lease.hpp"

namespace retry_proxy {

std::unique_ptr<Lease> Balancer::lease(Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties) {
  const std::size_t choice =
      pools_.size() > 1 ? choose(visits, terms.may_move ? nullptr : Reserve::latest_in(ties, pools_)) : 0;
  return std::make_unique<PoolLease>(*pools_[choice], choice, task, terms, visits, ties);
}

std::size_t Balancer::choose(Visits& visits, const Reserve* reserve) {
  std::size_t choice = 0;
  if (reserve != nullptr) {
    choice = std::ranges::find(pools_, reserve->pool(), &std::shared_ptr<Pool>::get) - pools_.begin();
  } else {
    choice = cheapest_in_turn(pools_.size(), turn_,
                              [&](std::size_t i) { return visits.count(pools_[i]->place()); });
    // If retries moved the turn too, a dead URL would come first for every request.
    if (visits.note(std::hash<Balancer*>{}(this)) == 1) ++turn_;
  }
  visits.note(pools_[choice]->place());
  return choice;
}

}  // namespace retry_proxy
