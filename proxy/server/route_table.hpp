#pragma once

#include "proxy/exchange/context.hpp"
#include "proxy/server/snapshot.hpp"

namespace retry_proxy {

struct WorkerSlot {
  std::size_t index = 0;
  std::size_t count = 1;
};

// A snapshot's routes for one worker. The table owns the worker's pools, which close with it.
std::shared_ptr<const RouteTable> make_route_table(EventLoop& loop, std::shared_ptr<const Snapshot> snapshot,
                                                   WorkerSlot worker);

}  // namespace retry_proxy
