#pragma once

#include "proxy/net/task.hpp"
#include "proxy/server/registry.hpp"
#include "proxy/telemetry/changes.hpp"

namespace retry_proxy {

// Has the changes that only the clock brings logged on time, even if no request comes: the end of a circuit's
// timeout, and the last word on a subject that flapped. It sleeps while nothing changes.
class Herald final : private Task {
 public:
  Herald(Loop& loop, const Registry& registry) : Task(loop), registry_(registry) {
    set_change_bell(bell_.button());
  }
  ~Herald() override {
    set_change_bell({});
    log_deferred_changes(now() + std::chrono::hours(1));
  }

 private:
  void run() override {
    for (const RouteState& route : registry_.routes()) {
      if (route.settings->circuit_breaker) wake_at(route.target->review_circuit(now()));
    }
    wake_at(log_deferred_changes(now()));
  }

  const Registry& registry_;
  Doorbell bell_{*this};
};

}  // namespace retry_proxy
