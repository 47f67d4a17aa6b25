#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "policies/admission/gate.hpp"

namespace retry_proxy {

// A request's place in an AdmissionQueue. It must not move or be destroyed between join() and leave().
struct Seat {
  // A pass, less the applicant.
  struct Grant {
    std::uint64_t tick = 0;
    TimePoint issued;
  };

  void grant(const Pass& pass) { granted = Grant{pass.tick, pass.issued}; }
  std::optional<Pass> take_pass();

  Applicant applicant;
  // Asks the request to call check(). It runs on any thread, under the lock, so it may only post a message.
  std::function<void()> wake;
  // The rest is written under the lock.
  std::optional<Grant> granted;
  bool is_evicted = false;
  std::optional<Scope> line;  // the one that it is in, or was last called from
};

// The requests that wait. Each is either at the front, where the queue considers it, or in the line of a
// paused scope. A line sends one request to the front at a time, so however long it is, it slows nobody else.
class WaitingRoom {
 public:
  using Seats = std::map<RequestId, Seat*>;

  const Seats& all() const { return all_; }
  const Seats& front() const { return front_; }
  TimePoint next_alarm() const { return alarms_.empty() ? never : alarms_.begin()->first; }
  // The newest of the line that has longest to wait, if that is past this time.
  Seat* last_in_line_after(TimePoint time) const;
  // The newest of the longest line, if that would stay longer than this scope's.
  Seat* last_in_line_longer_than(Scope scope) const;

  // A newcomer starts at the front.
  void add(Seat& seat);
  // Returns whether it was here.
  bool remove(Seat& seat);
  // Moves a request from the front to the line that its turn names.
  void send_to_line(Seat& seat, Scope scope, const Turn& turn);

  // Each brings one request to the front from some lines: those that the caller is in, that are due, or all.
  void call_lines_of(const Caller& caller);
  void call_lines_due(TimePoint now);
  void call_all_lines();

 private:
  struct Line {
    Seats seats;
    TimePoint alarm = never;
    bool is_newest_first = false;
  };

  void call(Scope scope);
  void take_from_line(Scope scope, const RequestId& id);
  void set_alarm(Scope scope, Line& line, TimePoint time);

  Seats all_;
  Seats front_;
  std::unordered_map<Scope, Line> lines_;  // none is empty
  std::set<std::pair<TimePoint, Scope>> alarms_;
};

}  // namespace retry_proxy
