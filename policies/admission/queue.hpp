#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "policies/admission/waiting_room.hpp"

namespace retry_proxy {

// Stands before some gates, and orders, bounds and wakes the requests that they keep out. Any thread may call
// it. After every call, nobody waits whom all the gates would let through.
//
// It has no timer. The oldest request that waits is told when to look again, and so keeps time for the rest.
class AdmissionQueue {
 public:
  // How things stand for one request.
  struct Standing {
    std::optional<Pass> pass;  // it may go
    bool is_refused = false;
    Patience patience;  // of the gate that keeps it out for longest
    Duration reply_time{0};
    TimePoint wait_counts_from = at_once;
    TimePoint shut_until = at_once;
    TimePoint check_again_at = never;
  };

  // The gates must outlive the queue. All are off until configure().
  explicit AdmissionQueue(std::vector<Gate*> gates) : all_gates_(std::move(gates)) {}
  // Those that go on waiting are woken, to learn of any new bounds.
  void configure(const Protections& settings, TimePoint now);

  // Reads one atomic, and gives a pass only if all the gates are calm.
  std::optional<Pass> pass_if_calm(const Applicant& applicant, TimePoint now) const;
  // For an attempt that is not worth waiting for. Gives a pass only if no gate has a doubt about it.
  std::optional<Pass> pass_if_well(const Applicant& applicant, TimePoint now);
  // Lets the request through, refuses it or seats it.
  Standing join(Seat& seat, TimePoint now);
  Standing check(Seat& seat, TimePoint now);
  // For a request that gives up, or was refused while seated. A pass that came meanwhile goes back unused.
  void leave(Seat& seat, TimePoint now);
  Excuse report(const Pass& pass, const AttemptReport& report, TimePoint now);
  void report_forsaken(const Pass& pass, TimePoint now);

  // Until when the gates would keep the request out by the clock.
  TimePoint shut_until(const Applicant& applicant, TimePoint now) const;
  // Tells the gates the time, for a queue that no request may have come to lately.
  void catch_up(TimePoint now);
  // Has every request that waits call check(), as after a reload.
  void wake_all();
  // Runs a function that reads the gates, which is safe only under the lock. It gets the number that wait.
  template <class Look>
  auto inspect(Look look) const {
    const std::lock_guard lock(mutex_);
    return look(room_.all().size());
  }
  // Runs a function that changes the gates, and then asks them again about that caller, or about all.
  template <class Change>
  void amend(const std::optional<Caller>& caller, TimePoint now, Change change) {
    const std::lock_guard lock(mutex_);
    change(moment(now));
    caller ? room_.call_lines_of(*caller) : room_.call_all_lines();
    settle(now);
  }

 private:
  // A request that may go, or that belongs in a line. If there is none, the earliest turn at the front.
  struct Choice {
    Seat* seat = nullptr;
    Turn turn{never};
  };
  static constexpr std::uint64_t troubled = UINT64_MAX;

  bool is_calm() const { return calm_tick_.load(std::memory_order_relaxed) != troubled; }
  void settle(TimePoint now);
  TimePoint let_out(TimePoint now);
  Choice choose(TimePoint now) const;
  Turn turn_of(const Applicant& applicant, TimePoint now) const;
  Standing standing_of(const Applicant& applicant, TimePoint now) const;
  bool make_room(const Patience& patience, const Turn& turn);
  bool unseat(Seat& seat);
  Pass let_through(const Applicant& applicant, bool has_waited, TimePoint now);
  void note_loss();
  Moment moment(TimePoint now);

  std::vector<Gate*> all_gates_;
  mutable std::mutex mutex_;
  std::vector<Gate*> gates_;  // those that are on
  WaitingRoom room_;
  std::pair<RequestId, TimePoint> timekeeper_{{}, never};  // who keeps time, and for when
  std::uint64_t tick_ = 0;
  std::atomic<std::uint64_t> calm_tick_{0};  // for passes that take no lock, or `troubled`
};

}  // namespace retry_proxy
