#pragma once

#include <memory>
#include <vector>

#include "config/config.hpp"
#include "policies/admission/target.hpp"
#include "policies/quota/quotas.hpp"
#include "proxy/telemetry/counters.hpp"
#include "proxy/upstream/upstream.hpp"

namespace retry_proxy {

// One route of one configuration, with the lasting objects that it uses.
struct RouteState {
  std::shared_ptr<const config::Route> settings;  // a copy, so that a request keeps no other route alive
  std::shared_ptr<std::vector<RouteCounters>> counters;  // one for each worker
  std::shared_ptr<Target> target;
  std::shared_ptr<Upstream> upstream;
  std::shared_ptr<Upstream> fallback_upstream;
  // Each is null if that upstream has no `rate_limit`.
  std::shared_ptr<Quotas> quotas;
  std::shared_ptr<Quotas> fallback_quotas;

  void wake_waiting() const {
    target->queue().wake_all();
    upstream->concurrency().queue().wake_all();
    if (quotas) quotas->queue().wake_all();
    if (fallback_quotas) fallback_quotas->queue().wake_all();
  }
};

}  // namespace retry_proxy
