#pragma once

#include "proxy/upstream/pool.hpp"

namespace retry_proxy {

// An upstream's URLs. Requests take turns, and a retry prefers the one it has tried least. A client that
// has signed in on a connection stays with it.
class Balancer final : public Connector {
 public:
  explicit Balancer(std::vector<std::shared_ptr<Pool>> pools) : pools_(std::move(pools)) {}
  std::unique_ptr<Lease> lease(Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties) override;

 private:
  std::size_t choose(Visits& visits, const Reserve* reserve);

  std::vector<std::shared_ptr<Pool>> pools_;
  std::size_t turn_ = 0;
};

}  // namespace retry_proxy
