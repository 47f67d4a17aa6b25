#pragma once

#include "proxy/exchange/context.hpp"
#include "proxy/server/snapshot.hpp"
#include "proxy/upstream/pool.hpp"

namespace retry_proxy {

// Makes one worker's route tables. A pool lives as long as a route uses it, so while the last table is alive
// the next gets the same pools, with their connections, for every URL whose settings are unchanged.
class RouteTables {
 public:
  RouteTables(Loop& loop, Network network, DescriptorBudget& descriptors, std::size_t worker)
      : loop_(loop), network_(std::move(network)), descriptors_(descriptors), worker_(worker) {}
  virtual ~RouteTables() = default;

  std::shared_ptr<const RouteTable> make(const std::shared_ptr<const Snapshot>& snapshot);
  // Also those of the pools that only requests from before a reload still use.
  void close_connections(const PauseScope& scope);

 protected:
  // Tests put fake streams here.
  virtual std::shared_ptr<Connector> connect(const Snapshot& snapshot, const config::Upstream& settings,
                                             const std::shared_ptr<Upstream>& upstream);

 private:
  using PoolKey = std::tuple<Upstream*, std::string, ssl_ctx_st*, std::string, config::Http2, Duration,
                             Timeout, std::size_t, std::string, bool>;

  Loop& loop_;
  Network network_;
  DescriptorBudget& descriptors_;
  std::size_t worker_;
  std::map<PoolKey, std::weak_ptr<Pool>> pools_;
};

}  // namespace retry_proxy
