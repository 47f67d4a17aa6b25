#pragma once

#include "policies/admission/breaker.hpp"
#include "policies/admission/holding_breaker.hpp"

namespace retry_proxy {

// The values are those of the circuit_state metric.
enum class CircuitState : std::uint8_t { closed = 0, open = 1, half_open = 2 };

constexpr std::string_view name_of(CircuitState state) {
  if (state == CircuitState::closed) return "closed";
  return state == CircuitState::open ? "open" : "half_open";
}

// Puts the right breaker in charge of a route: the one that its settings name or, on any route, a holding one
// from the operator's pause until the requests that waited have gone. An open circuit stays open when a
// reload changes its kind.
class Circuit final : public Gate {
 public:
  bool configure(const Protections& settings, const Moment& moment) override;
  Patience patience() const override;
  // A pause has a timeout of its own, so max_hold starts when it ends.
  TimePoint wait_counts_from() const override { return resumed_; }
  // Has the next configure() that holds requests let them out gradually, as after a pause.
  void expect_backlog() { expects_backlog_ = true; }
  CircuitState state(TimePoint now) const;
  // Like state(), but a holding breaker is open until a probe is accepted, and not only between its probes.
  CircuitState stage(TimePoint now) const;
  bool is_holding() const { return breaker_ == &holding_; }
  // Only with a circuit_breaker.
  int failures_at_opening() const {
    return is_holding() ? holding_.failures_at_opening() : settings_->failure_threshold;
  }

  bool is_calm() const override { return !is_paused_ && (breaker_ == nullptr || breaker_->is_calm()); }
  Turn turn_of(const Applicant& applicant, TimePoint now) override;
  TimePoint earliest_turn() const override;
  TimePoint shut_until(const Applicant& applicant) const override;
  int rank(const Applicant& applicant) const override;
  bool prefers_newest(const RequestId& oldest, const RequestId& newest, TimePoint now) const override;

  void on_time(const Moment& moment) override;
  void on_pass(const Pass& pass, bool has_waited) override;
  Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;
  void on_empty(const Moment& moment) override;

 private:
  bool holds() const { return settings_ && settings_->hold; }
  std::optional<TimePoint> opened() const;
  void choose_breaker(const Moment& moment);

  std::optional<CircuitSettings> settings_;
  Breaker rejecting_;
  HoldingBreaker holding_;
  Gate* breaker_ = nullptr;  // one of those, or none
  bool is_paused_ = false;
  bool is_resuming_ = false;  // the holding breaker is on loan
  bool expects_backlog_ = false;
  TimePoint resumed_ = at_once;
};

}  // namespace retry_proxy
