#pragma once

#include "proxy/status/spells.hpp"

// The rules by which a route or a queue is in trouble. They only word the page.
namespace retry_proxy::status {

// Finds the spells `requests` and `left`.
class RouteWatch {
 public:
  void see(const Look& look, const RouteReading& route, const Totals& in_step);

  Spells spells;

 private:
  ShareWatch failed_;
  ShareWatch left_;
};

// Finds the spells in which requests wait at one kind of gate.
class QueueWatch {
 public:
  // What all the routes that share the gate show of it.
  struct Load {
    std::size_t queued = 0;
    std::uint64_t waited_ms = 0;  // by the waits that ended in this step
    std::uint64_t requests = 0;
  };

  void see(const Look& look, std::string_view kind, const Load& load);
  // Set even while the waits are still too short to be a spell.
  std::optional<Duration> since() const { return since_; }

  Spells spells;

 private:
  std::optional<Duration> since_;
  Duration until_{0};
  std::size_t longest_queue_ = 0;
  std::uint64_t waited_ms_ = 0;  // in the steps that have ended
};

}  // namespace retry_proxy::status
