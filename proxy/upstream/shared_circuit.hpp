#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "policies/circuit.hpp"
#include "proxy/net/task.hpp"

namespace retry_proxy {

// One route's circuit, for all workers. While it is closed and nothing has failed, a request reads one
// atomic.
class SharedCircuit {
 public:
  explicit SharedCircuit(const CircuitSettings& settings);

  void reconfigure(const CircuitSettings& settings, TimePoint now);
  CircuitState state(TimePoint now) const;
  bool is_calm() const { return standing_permit().has_value(); }

 private:
  friend class CircuitGate;

  // A held request's link to its worker.
  struct Seat {
    std::shared_ptr<Mailbox> mailbox;
    Task* task;                      // touched only on that worker
    std::optional<Release> release;  // under the mutex
  };

  std::optional<Permit> standing_permit() const;
  // Follows every change, under the mutex.
  void settle(TimePoint now);
  static void wake(const std::shared_ptr<Seat>& seat);

  mutable std::mutex mutex_;
  Circuit circuit_;
  std::map<RequestId, std::shared_ptr<Seat>> seats_;
  // The oldest held request keeps time for all of them. This is what it was last told.
  std::pair<RequestId, TimePoint> timekeeper_{{}, never};
  std::atomic<std::uint64_t> standing_epoch_{0};  // plus one; zero for none
};

// One request's dealings with a circuit. Destroying it gives up its seat or its permit.
class CircuitGate {
 public:
  // With no circuit, everything is granted.
  CircuitGate(SharedCircuit* circuit, Task& task, RequestId id) : circuit_(circuit), task_(task), id_(id) {}
  CircuitGate(const CircuitGate&) = delete;
  CircuitGate& operator=(const CircuitGate&) = delete;
  ~CircuitGate() { leave(); }

  // While `held`, ask again when woken.
  Admission admit(bool always_resendable, int failures);
  // Returns whether the attempt was a failed probe, which costs the request nothing.
  bool report(const AttemptReport& report);
  void leave();
  // While held: nobody is let out before this.
  TimePoint open_until() const;

 private:
  Admission check_seat();

  SharedCircuit* circuit_;
  Task& task_;
  RequestId id_;
  std::optional<Permit> permit_;
  std::shared_ptr<SharedCircuit::Seat> seat_;
};

}  // namespace retry_proxy
