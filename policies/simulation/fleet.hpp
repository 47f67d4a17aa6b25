#pragma once

#include <deque>

#include "policies/quota/fleet_member.hpp"

namespace retry_proxy::simulation {

struct Deployment {
  std::size_t proxies = 1;
  std::size_t busy = 1;  // the first so many get the clients
  bool has_store = true;
  Timeout store_lasts;
};

// The proxies of a scenario, and the store through which they share a quota. They have all joined by the time
// that the first request arrives.
class Fleet {
 public:
  struct Proxy {
    std::shared_ptr<Target> target = std::make_shared<Target>();
    std::shared_ptr<Quotas> quotas = std::make_shared<Quotas>();
  };

  Fleet(const Deployment& deployment, const RateLimitSettings& settings);

  Proxy& proxy_of(std::size_t client) { return proxies_[client % deployment_.busy]; }
  std::vector<Proxy>& proxies() { return proxies_; }
  TimePoint next_step() const { return next_step_; }
  // Writes the bulletins, or reads them.
  void step();

 private:
  Deployment deployment_;
  std::vector<Proxy> proxies_;
  std::deque<FleetMember> members_;
  std::vector<std::string> bulletins_;
  FleetRound round_;
  TimePoint next_step_ = never;
};

}  // namespace retry_proxy::simulation
