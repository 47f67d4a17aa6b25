#pragma once

#include "policies/admission/gate.hpp"
#include "policies/admission/release_window.hpp"

namespace retry_proxy {

// The circuit breaker. A run of failures opens it. After a timeout it lets a few requests probe the upstream,
// and once those succeed it lets the rest through gradually. Only a reply to an attempt that it passed in its
// present phase can move it on.
class Breaker final : public Gate {
 public:
  std::optional<Patience> configure(const Protections& settings) override;
  // For a new breaker that is about to take over a backlog, which must not reach the upstream all at once.
  void begin_half_open() { phase_ = Phase::recovering; }
  bool is_closed() const { return phase_ == Phase::closed; }

  bool is_calm(TimePoint) const override { return is_closed() && streak_ == 0; }
  TimePoint turn_of(const Applicant& applicant) const override;
  TimePoint earliest_turn() const override { return wants_second_opinion() ? at_once : regular_turn(); }
  TimePoint shut_until(const Applicant&) const override { return timeout_end(); }
  int rank(const Applicant& applicant) const override;

  void on_pass(const Applicant& applicant, bool has_waited, const Moment& moment) override;
  bool on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;
  void on_empty(const Moment& moment) override;

 private:
  // It is open until a probe succeeds, then recovering until enough others have and nobody waits.
  enum class Phase : std::uint8_t { closed, open, recovering };

  void enter(Phase phase, const Moment& moment);
  void open(const Moment& moment);
  void count_success(const RequestId& id, const Moment& moment);
  void count_failure(const RequestId& id, bool own_fault, const Moment& moment);
  void extend_streak(const RequestId& id);

  TimePoint timeout_end() const { return timeout_start_ + settings_.timeout; }
  TimePoint regular_turn() const;
  bool wants_second_opinion() const;

  CircuitSettings settings_;
  Phase phase_ = Phase::closed;
  std::uint64_t phase_began_ = 0;  // a tick
  ReleaseWindow window_;

  int in_flight_ = 0;  // passes of this phase; not counted while closed
  // How many more replies must come before the last request that waited is likely to have had its own.
  int backlog_unanswered_ = 0;
  int successes_ = 0;                     // since it opened
  int streak_ = 0;                        // failures in a row
  std::optional<RequestId> lone_failer_;  // set while the whole streak is one request's
  std::optional<RequestId> last_failer_;  // since the last success
  bool asking_another_ = false;           // a request other than the lone failer is probing

  TimePoint timeout_start_ = at_once;
  TimePoint last_success_ = at_once;
  TimePoint last_activity_ = at_once;
};

}  // namespace retry_proxy
