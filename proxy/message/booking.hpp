#pragma once

#include <utility>

#include "policies/balancing/roster.hpp"
#include "proxy/message/stint.hpp"
#include "proxy/net/task.hpp"

namespace retry_proxy {

// An attempt's claim on the endpoint that a roster chose for it. The roster hears how it ended, at the latest
// when the booking is destroyed. One that is empty, as where there was no choice to make, does nothing.
class Booking {
 public:
  Booking() = default;
  // The roster and the task must outlive it.
  Booking(Roster& roster, Task& task, std::shared_ptr<Replica> replica, const Claim& claim)
      : replica_(std::move(replica)), roster_(&roster), task_(&task), claim_(claim) {}
  Booking(Booking&&) = default;
  Booking& operator=(Booking&& other) noexcept {
    abandon();
    replica_ = std::move(other.replica_);
    roster_ = other.roster_;
    task_ = other.task_;
    claim_ = other.claim_;
    is_delayed_ = other.is_delayed_;
    stint_ = std::move(other.stint_);
    return *this;
  }
  ~Booking() { abandon(); }

  bool is_empty() const { return !replica_; }
  // It travels with the booking, even an empty one, and is ended apart from it.
  Stint& stint() { return stint_; }
  void on_sent() {
    if (replica_ && claim_.since != task_->now()) roster_->on_sent(claim_, task_->now());
  }
  // Asked while there is no answer. Says whether the endpoint hangs while others serve.
  bool is_stuck() {
    if (!replica_ || is_delayed_ || !task_->reached_or_wake_at(claim_.look_at)) return false;
    const bool hangs = roster_->look(claim_, task_->now());
    task_->wake_at(claim_.look_at);
    return hangs;
  }
  // Whether the attempt is waiting for the proxy or its client, so that the endpoint is not taken for slow.
  void set_delayed(bool is_delayed) {
    stint_.set_delayed(is_delayed);
    if (!replica_ || std::exchange(is_delayed_, is_delayed) == is_delayed) return;
    if (is_delayed) return roster_->on_delay(claim_);
    roster_->on_sent(claim_, task_->now());
    task_->wake_at(claim_.look_at);
  }
  // Leaves it empty.
  void report(Showing showing, TimePoint when, Sign sign = {}) {
    if (!replica_) return;
    // The time that a delayed attempt took is not the endpoint's.
    if (is_delayed_) {
      claim_.since = when;
      if (showing == Showing::served) showing = Showing::declined;
    }
    roster_->report(claim_, showing, when, sign);
    replica_.reset();
  }
  void abandon() {
    if (replica_) report(Showing::abandoned, task_->now());
  }

 private:
  std::shared_ptr<Replica> replica_;  // keeps it listed, whatever its name comes to resolve to
  Roster* roster_ = nullptr;
  Task* task_ = nullptr;
  Claim claim_;
  bool is_delayed_ = false;
  Stint stint_;
};

}  // namespace retry_proxy
