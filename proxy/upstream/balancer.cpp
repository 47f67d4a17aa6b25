#include "proxy/upstream/balancer.hpp"

#include "proxy/upstream/balanced_lease.hpp"

namespace retry_proxy {
namespace {

constexpr Duration between_refreshes{1'000};

}  // namespace

Balancer::Balancer(std::vector<std::shared_ptr<Pool>> pools, std::optional<std::size_t> worker)
    : pools_(std::move(pools)), worker_(worker) {
  for (const auto& pool : pools_) {
    if (pool->names() != nullptr) named_pools_.push_back(pool.get());
  }
  list_endpoints(pools_.front()->loop().exact_now());
}

std::unique_ptr<Lease> Balancer::lease(Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties) {
  return std::make_unique<BalancedLease>(*this, task, terms, visits, ties);
}

void Balancer::follow_names(TimePoint now) {
  // A name whose addresses are all out of service is not chosen, and so would never be looked up again.
  if (pools_.size() > 1 && now >= next_refresh_) {
    next_refresh_ = now + between_refreshes;
    for (Pool* pool : named_pools_) pool->names()->refresh_if_stale();
  }
  std::uint64_t changes = 0;
  for (const Pool* pool : named_pools_) changes += pool->address_changes();
  if (std::exchange(address_changes_, changes) != changes) list_endpoints(now);
}

Balancer::Entry Balancer::entry_for(std::size_t url, std::shared_ptr<Host> host) const {
  const std::size_t place = pools_[url]->place() + (host ? host->place : 0);
  return {.url = url, .host = std::move(host), .place = place};
}

void Balancer::list_endpoints(TimePoint now) {
  // The old entries stay until the new are enlisted, or all that is known of them would be forgotten.
  const std::vector<Entry> old = std::exchange(entries_, {});
  candidates_.clear();
  std::map<std::string, int> copies;
  for (std::size_t url = 0; url < pools_.size(); ++url) {
    Pool& pool = *pools_[url];
    ReplicaName name{.address = way_to(pool.address(), pool.proxy())};
    name.copy = copies[name.address]++;
    const auto add = [&](const std::shared_ptr<Host>& host) {
      name.ip = host ? host->ip : "";
      name.is_unresolved = !host;
      entries_.emplace_back(entry_for(url, host)).replica = roster().enlist(name, now);
      if (worker_) entries_.back().meter = pool.upstream().scoreboard().meter_for(name, *worker_);
      candidates_.push_back({entries_.back().replica.get()});
    };
    for (const auto& host : pool.hosts()) add(host);
    if (pool.hosts().empty()) add(nullptr);
  }
}

}  // namespace retry_proxy
