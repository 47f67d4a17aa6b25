#include "policies/admission/circuit.hpp"

#include <utility>

namespace retry_proxy {

bool Circuit::configure(const Protections& settings, const Moment& moment) {
  settings_ = settings.circuit;
  const bool resumes = std::exchange(is_paused_, settings.is_paused) && !is_paused_;
  is_resuming_ = (is_resuming_ || resumes) && !holds();
  rejecting_.configure(settings, moment);
  holding_.configure({holds() ? settings_ : holding_circuit_defaults}, moment);
  choose_breaker(moment);
  if (resumes) resumed_ = moment.now;
  // What it knew of the old process says nothing about the new one.
  if (std::exchange(expects_backlog_, false) || resumes) holding_.begin(at_once, moment);
  return is_paused_ || breaker_ != nullptr;
}

void Circuit::choose_breaker(const Moment& moment) {
  const std::optional<TimePoint> was_opened = opened();
  Gate* chosen = settings_ ? &rejecting_ : nullptr;
  if (holds() || is_resuming_) chosen = &holding_;
  if (std::exchange(breaker_, chosen) == chosen) return;
  rejecting_.begin(was_opened, moment);
  holding_.begin(was_opened, moment);
}

std::optional<TimePoint> Circuit::opened() const {
  if (breaker_ == nullptr) return std::nullopt;
  return breaker_ == &holding_ ? holding_.opened() : rejecting_.opened();
}

CircuitState Circuit::state(TimePoint now) const {
  if (!settings_ || !opened()) return CircuitState::closed;
  return now < breaker_->shut_until({}) ? CircuitState::open : CircuitState::half_open;
}

CircuitState Circuit::stage(TimePoint now) const {
  return settings_ && is_holding() && opened() > at_once ? CircuitState::open : state(now);
}

Patience Circuit::patience() const {
  Patience patience = breaker_ == &rejecting_ && !is_paused_ ? rejecting_.patience() : holding_.patience();
  if (is_paused_) patience.max_wait = longest_duration;
  return patience;
}

Turn Circuit::turn_of(const Applicant& applicant, TimePoint now) {
  return is_paused_ || breaker_ == nullptr ? Turn{earliest_turn()} : breaker_->turn_of(applicant, now);
}

TimePoint Circuit::earliest_turn() const {
  if (is_paused_) return never;
  return breaker_ == nullptr ? at_once : breaker_->earliest_turn();
}

TimePoint Circuit::shut_until(const Applicant& applicant) const {
  return is_paused_ || breaker_ == nullptr ? at_once : breaker_->shut_until(applicant);
}

int Circuit::rank(const Applicant& applicant) const {
  return breaker_ == nullptr ? 0 : breaker_->rank(applicant);
}

bool Circuit::prefers_newest(const RequestId& oldest, const RequestId& newest, TimePoint now) const {
  return breaker_ != nullptr && breaker_->prefers_newest(oldest, newest, now);
}

void Circuit::on_time(const Moment& moment) {
  // A route that does not hold must not go on holding for a service that never came back.
  if (is_resuming_ && (!holding_.opened() || moment.now > resumed_ + holding_.patience().max_wait)) {
    is_resuming_ = false;
    // A route that has seen no failure since is merely quiet.
    if (holding_.opened() == at_once) holding_.begin(std::nullopt, moment);
    choose_breaker(moment);
  }
  if (breaker_ != nullptr) breaker_->on_time(moment);
}

void Circuit::on_pass(const Pass& pass, bool has_waited) {
  if (breaker_ != nullptr) breaker_->on_pass(pass, has_waited);
}

Excuse Circuit::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  return breaker_ == nullptr ? Excuse::none : breaker_->on_report(pass, report, moment);
}

void Circuit::on_empty(const Moment& moment) {
  if (breaker_ != nullptr) breaker_->on_empty(moment);
  on_time(moment);
}

}  // namespace retry_proxy
