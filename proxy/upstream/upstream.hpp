#pragma once

#include <map>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "policies/admission/concurrency.hpp"
#include "policies/balancing/roster.hpp"
#include "proxy/telemetry/scoreboard.hpp"
#include "proxy/upstream/connection_limit.hpp"

namespace retry_proxy {

// What all workers and all routes know of one upstream, whose settings are a config::Upstream. It outlives
// reloads, as its pools do. Any thread may call it.
class Upstream {
 public:
  explicit Upstream(Roster::ChangeListener on_change = {}) : roster_(std::move(on_change)) {}

  void configure(const config::Upstream& settings, TimePoint now);
  void set_max_connections(std::optional<std::size_t> most);
  // Each URL has a limit of its own, or one that hangs would soon hold all the connections. A limit lasts for
  // as long as a pool holds it.
  std::shared_ptr<ConnectionLimit> limit_for(const std::string& address);
  Roster& roster() { return roster_; }
  Scoreboard& scoreboard() { return scoreboard_; }
  Concurrency& concurrency() { return concurrency_; }

 private:
  Roster roster_;
  Scoreboard scoreboard_;
  Concurrency concurrency_;
  std::mutex mutex_;
  std::size_t max_connections_ = SIZE_MAX;
  std::map<std::string, std::weak_ptr<ConnectionLimit>> limits_;
};

}  // namespace retry_proxy
