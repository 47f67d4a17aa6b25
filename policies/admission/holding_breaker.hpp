#pragma once

#include "policies/admission/release_window.hpp"
#include "policies/admission/streak.hpp"

namespace retry_proxy {

// A circuit breaker whose requests wait. A run of failures opens it, and one request after another probes the
// upstream. Once a probe is accepted, the rest go through a ReleaseWindow. Only a reply to an attempt that it
// passed since it last opened or closed can move it on. Failures with a hint are left to HintPauses.
class HoldingBreaker final : public Gate {
 public:
  bool configure(const Protections& settings, const Moment& moment) override;
  Patience patience() const override { return patience_of(settings_); }
  // When a probe last failed, unless it is closed.
  std::optional<TimePoint> opened() const;
  // The run of failures that last opened it. Zero if a single probe did.
  int failures_at_opening() const { return failures_at_opening_; }
  // Starts afresh, closed or else as if it had opened then.
  void begin(std::optional<TimePoint> opened, const Moment& moment);

  bool is_calm() const override { return phase_ == Phase::closed && streak_.is_empty(); }
  Turn turn_of(const Applicant& applicant, TimePoint now) override;
  TimePoint earliest_turn() const override { return wants_second_opinion() ? at_once : regular_turn(); }
  TimePoint shut_until(const Applicant&) const override;
  int rank(const Applicant& applicant) const override;
  bool prefers_newest(const RequestId& oldest, const RequestId& newest, TimePoint now) const override;

  void on_time(const Moment& moment) override;
  void on_pass(const Pass& pass, bool has_waited) override;
  Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;
  void on_empty(const Moment& moment) override;

 private:
  // It is open until a probe is accepted, then recovering until enough have succeeded and nobody waits.
  enum class Phase : std::uint8_t { closed, open, recovering };

  void count_success(const Pass& pass, const Moment& moment);
  void count_failure(const Pass& pass, const Moment& moment);
  void open(const Pass& failed, const Moment& moment);
  TimePoint regular_turn() const;
  bool wants_second_opinion() const;

  CircuitSettings settings_ = holding_circuit_defaults;
  Phase phase_ = Phase::closed;
  std::uint64_t began_ = 0;  // the tick of its last opening or closing
  Streak streak_;
  ReleaseWindow window_;
  int successes_ = 0;                // since it opened
  std::uint64_t last_released_ = 0;  // the tick of the last pass for a request that had waited
  unsigned released_ = 0;
  int failures_at_opening_ = 0;

  // The failures of one request, or of one caller, say little about how others would fare.
  std::optional<RequestId> suspect_request_;
  std::optional<Scope> suspect_caller_;
  bool asking_another_ = false;  // a request other than the suspect is probing
  Scope last_failed_scope_ = whole_route;

  TimePoint last_failure_ = at_once;
  TimePoint last_failure_sent_ = at_once;
  TimePoint last_probe_ = at_once;
  TimePoint last_success_ = at_once;
  TimePoint recovery_began_ = never;
};

}  // namespace retry_proxy
