#pragma once

#include <compare>

#include "policies/admission/caller.hpp"
#include "policies/excuse.hpp"
#include "policies/policy.hpp"
#include "policies/quota/quota_report.hpp"
#include "policies/request_kind.hpp"
#include "policies/stop.hpp"

namespace retry_proxy {

// Names a request for all its attempts, and orders those that wait oldest first.
struct RequestId {
  TimePoint arrived;
  std::uintptr_t tiebreak = 0;

  auto operator<=>(const RequestId&) const = default;
};

// What a gate may know of a request that asks to send an attempt.
struct Applicant {
  RequestId id;
  bool always_resendable = false;
  int failures = 0;  // of this request so far, probes included
  Caller caller;
  RequestKind kind = 0;
};

// Leave to send one attempt. Each is reported exactly once.
struct Pass {
  Applicant applicant;
  // Its place in the queue's order of events, so that a gate can tell a slow reply to an attempt from before
  // it changed state. Zero if there was no gate to pass.
  std::uint64_t tick = 0;
  TimePoint issued;
};

// What an attempt showed of the upstream's health. `abandoned` means that it is not to be counted.
struct AttemptReport {
  enum class Kind : std::uint8_t { success, failure, abandoned };
  Kind kind = Kind::success;
  Duration hint{0};  // already capped by max_delay
  bool is_rate_limit = false;
  bool was_sent = true;
  const QuotaSource* quotas = nullptr;  // what its response said of them
  // These say what failed, for the log. Without a status, the fault does, in words with static storage.
  int status = 0;
  int grpc_status = 0;
  std::string_view fault;
  bool is_injected = false;

  bool succeeded() const { return kind == Kind::success; }
  bool failed() const { return kind == Kind::failure; }
  bool has_hint() const { return hint > Duration{0}; }
  // To a pause, any answer without a hint is good news. What else it shows is for the breaker.
  Kind as_test_of_pause() const { return has_hint() ? Kind::failure : (failed() ? Kind::success : kind); }
};

inline constexpr AttemptReport unused_pass{.kind = AttemptReport::Kind::abandoned, .was_sent = false};

// The queue's view of one event.
struct Moment {
  TimePoint now;
  std::uint64_t tick = 0;  // greater than that of every earlier pass
  std::size_t waiting = 0;
  TimePoint oldest = never;  // when the first of those arrived
};

// When a request may go, or is worth asking about again, unless a report comes first.
struct Turn {
  TimePoint at = at_once;
  // Set if it waits in line with the others of this scope. Only the clock, or an attempt from the same scope,
  // may bring such a turn forward, so the queue asks about one of the line and leaves the rest alone.
  std::optional<Scope> line;
  bool is_newest_first = false;  // in that line
};

// Who makes way for a newcomer when the queue is full.
enum class Eviction : std::uint8_t { of_latest_turn, of_oldest, from_longest_line };

// What becomes of the requests that a gate keeps out.
struct Patience {
  Stop refusal = Stop::circuit_open;
  Duration max_wait{0};
  std::size_t max_waiting = 0;  // zero: they are refused at once
  Eviction eviction = Eviction::of_latest_turn;
};

// The settings that gates are made from.
struct Protections {
  std::optional<CircuitSettings> circuit;
  bool is_paused = false;  // by the operator
  std::optional<ConcurrencySettings> concurrency;
  std::optional<RateLimitSettings> rate_limit;
};

// One rule for when a request may be sent. A gate only answers questions and takes notes: its AdmissionQueue
// keeps the requests that wait, and calls it under a lock. Times in the past mean "now".
class Gate {
 public:
  virtual ~Gate() = default;

  // Takes new settings and keeps what it has learned. A gate that returns false is off, and is not called.
  virtual bool configure(const Protections& settings, const Moment& moment) = 0;
  virtual Patience patience() const = 0;
  // A request whose deadline is nearer than this waits no longer.
  virtual Duration reply_time(const Applicant& /*applicant*/) const { return {}; }
  // Waiting before this is not held against any gate's max_wait.
  virtual TimePoint wait_counts_from() const { return at_once; }

  // Whether anybody may pass and only a failure could change that. While all gates are calm, the queue tells
  // them of nothing else and takes no lock.
  virtual bool is_calm() const = 0;
  // Whether it knows of no trouble that concerns this request, whatever others meet.
  virtual bool is_well(const Applicant& /*applicant*/) const { return is_calm(); }
  virtual Turn turn_of(const Applicant& applicant, TimePoint now) = 0;
  // No later than the turn of any that it keeps waiting. It saves the queue from asking about each of them.
  virtual TimePoint earliest_turn() const { return at_once; }
  // The part of the wait that a client can be told of, since it ends by the clock.
  virtual TimePoint shut_until(const Applicant& applicant) const = 0;
  // Of those whose turn has come, the lowest sum over the gates goes first. Never negative.
  virtual int rank(const Applicant& /*applicant*/) const { return 0; }
  // Among equals the oldest goes first, unless a gate says this.
  virtual bool prefers_newest(const RequestId& /*oldest*/, const RequestId& /*newest*/,
                              TimePoint /*now*/) const {
    return false;
  }

  // Comes before any question that is asked at that moment.
  virtual void on_time(const Moment& /*moment*/) {}
  virtual void on_seated(const Applicant& /*applicant*/) {}
  virtual void on_unseated(const Applicant& /*applicant*/) {}
  virtual void on_pass(const Pass& /*pass*/, bool /*has_waited*/) {}
  // Returns why the attempt, if it failed, is not to be held against its request.
  virtual Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) = 0;
  // The attempt's client seems to have left. The attempt goes on for now, and will still be reported.
  virtual void on_forsaken(const Pass& /*pass*/, const Moment& /*moment*/) {}
  // A request was refused, or left before its turn.
  virtual void on_loss() {}
  // Nobody waits, except in a line.
  virtual void on_empty(const Moment& /*moment*/) {}
};

inline Patience patience_of(const CircuitSettings& circuit) {
  return {Stop::circuit_open, circuit.max_hold, circuit.hold ? circuit.max_held : 0};
}

}  // namespace retry_proxy
