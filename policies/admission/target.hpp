#pragma once

#include <memory>

#include "policies/admission/circuit.hpp"
#include "policies/admission/circuit_watch.hpp"
#include "policies/admission/detours.hpp"
#include "policies/admission/hint_pauses.hpp"
#include "policies/admission/queue.hpp"
#include "policies/admission/throttle.hpp"

namespace retry_proxy {

// A route's way to its upstream: the gates before it, the requests that wait at them, the detours round
// it, and the throttle on its retries. All workers share one, and it outlives reloads, which change its
// settings and keep its state.
class Target {
 public:
  // Each lane is a thread that sends requests.
  explicit Target(std::size_t lanes = 1) : lanes_(lanes) {}

  // Must come before any request under these settings.
  void configure(const std::optional<CircuitSettings>& circuit, const RetryPolicy& retry, TimePoint now);
  // For a new target, before configure(), if the requests that wait at another will move to it.
  void expect_backlog_of(const Target& other);

  // New attempts wait from now on, or go again. Only the thread that calls configure() may call it.
  void set_paused(bool is_paused, TimePoint now);
  bool is_paused() const { return is_paused_; }

  AdmissionQueue& queue() { return queue_; }
  // Only for a request whose policy has one.
  Throttle& throttle() { return *throttle_; }
  Detours& detours() { return detours_; }
  void note_served(const Caller& caller) { pauses_.note_served(caller); }
  CircuitState circuit_state(TimePoint now) const;
  // These are as in CircuitWatch. The listener must be set before configure().
  void set_circuit_listener(CircuitWatch::Listener listener);
  void retire_circuit(const std::string& why, TimePoint now);
  TimePoint review_circuit(TimePoint now);
  CircuitWatch::History circuit_history() const;
  // How many callers, or paths of callers, are waiting out a hint.
  std::size_t paused_callers(TimePoint now) const;
  // For a fleet, if the route holds requests.
  std::vector<std::pair<Scope, TimePoint>> own_pauses(TimePoint now) const;
  void adopt_pause(Scope scope, TimePoint until, TimePoint now);

 private:
  std::size_t lanes_;
  Circuit circuit_;
  HintPauses pauses_;
  CircuitWatch watch_{circuit_, pauses_};
  AdmissionQueue queue_{{&circuit_, &pauses_, &watch_}};
  Detours detours_;
  std::optional<CircuitSettings> settings_;
  std::atomic<bool> is_paused_ = false;
  std::unique_ptr<Throttle> throttle_;  // never replaced, since workers use it without a lock
};

}  // namespace retry_proxy
