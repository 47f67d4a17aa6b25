#include "policies/admission/holding_breaker.hpp"

namespace retry_proxy {
namespace {

// After this long with no result, one more probe goes, so that a hanging one blocks nobody.
constexpr Duration stall_time{1'000};
// A failed probe ends a request that may not be resent, so such a request is chosen to probe only once each
// of the others has failed this often.
constexpr int unsafe_handicap = 20;
// A backlog that is gone within this time keeps its order, since it holds nobody up for long.
constexpr Duration brief_backlog{250};

}  // namespace

bool HoldingBreaker::configure(const Protections& settings, const Moment&) {
  settings_ = settings.circuit.value_or(settings_);
  return settings.circuit.has_value();
}

std::optional<TimePoint> HoldingBreaker::opened() const {
  if (phase_ == Phase::closed) return std::nullopt;
  return phase_ == Phase::open ? last_failure_ : at_once;
}

void HoldingBreaker::begin(std::optional<TimePoint> opened, const Moment& moment) {
  phase_ = opened ? Phase::open : Phase::closed;
  began_ = moment.tick;
  last_failure_sent_ = moment.now;
  last_failure_ = opened.value_or(at_once);
  streak_.forget();
  window_.restart();
  successes_ = failures_at_opening_ = 0;
  recovery_began_ = never;
  suspect_request_.reset();
  suspect_caller_.reset();
  asking_another_ = false;
}

Turn HoldingBreaker::turn_of(const Applicant& applicant, TimePoint) {
  if (suspect_caller_ && applicant.caller.id != suspect_caller_) return {};
  return {applicant.id == suspect_request_ ? regular_turn() : earliest_turn()};
}

TimePoint HoldingBreaker::regular_turn() const {
  if (phase_ == Phase::closed) return at_once;
  if (phase_ == Phase::recovering) return window_.turn();
  const bool has_place = window_.unjudged() < settings_.half_open_requests;
  return std::min(std::max(shut_until({}), has_place ? at_once : last_probe_ + stall_time),
                  window_.next_verdict());
}

TimePoint HoldingBreaker::shut_until(const Applicant&) const {
  return phase_ == Phase::open ? last_failure_ + settings_.timeout : at_once;
}

bool HoldingBreaker::wants_second_opinion() const {
  return phase_ == Phase::open && suspect_request_ && !asking_another_;
}

int HoldingBreaker::rank(const Applicant& applicant) const {
  if (phase_ != Phase::open) return 0;
  const int failures = applicant.failures + (applicant.always_resendable ? 0 : unsafe_handicap);
  return 2 * failures + (applicant.caller.scope == last_failed_scope_ ? 1 : 0);
}

// Behind a long backlog every newcomer would be as late as the outage was long. So the backlog gets the room
// that newcomers leave, and one place in three once it has used half of its time.
bool HoldingBreaker::prefers_newest(const RequestId& oldest, const RequestId& newest, TimePoint now) const {
  if (phase_ != Phase::recovering || newest.arrived < recovery_began_ + brief_backlog) return false;
  const bool is_urgent = now - oldest.arrived > settings_.max_hold / 2;
  return !is_urgent || released_ % 3 != 0;
}

void HoldingBreaker::on_time(const Moment& moment) {
  if (phase_ == Phase::closed) return;
  window_.judge(moment.now);
  if (phase_ != Phase::open || window_.is_probing()) return;
  phase_ = Phase::recovering;
  recovery_began_ = std::min(recovery_began_, moment.now);
}

void HoldingBreaker::on_pass(const Pass& pass, bool has_waited) {
  streak_.on_pass(pass);
  if (phase_ == Phase::closed) return;
  window_.on_pass(pass);
  last_probe_ = pass.issued;
  if (pass.applicant.id != suspect_request_) asking_another_ = true;
  if (!has_waited) return;
  last_released_ = pass.tick;
  ++released_;
}

Excuse HoldingBreaker::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  using Failure = ReleaseWindow::Failure;
  const Applicant& applicant = pass.applicant;
  const bool failed = report.failed() && !report.has_hint();
  if (failed && applicant.id != suspect_request_) suspect_request_.reset();
  if (failed && applicant.caller.id != suspect_caller_) suspect_caller_.reset();
  if (pass.tick < began_) {
    // Failures that came back ahead of the successes beside them were no outage.
    if (report.succeeded() && phase_ == Phase::open && pass.issued > last_failure_sent_)
      begin(std::nullopt, moment);
    return Excuse::none;
  }

  streak_.on_end(pass);
  if (applicant.id != suspect_request_) asking_another_ = false;
  const Failure failure =
      window_.on_report(pass, report.has_hint() ? AttemptReport::Kind::abandoned : report.kind, moment.now);
  if (report.succeeded()) count_success(pass, moment);
  if (!report.failed()) return Excuse::none;
  last_failed_scope_ = applicant.caller.scope;
  // It fails again although others have succeeded in its lifetime, which says nothing about the upstream.
  const bool own_fault = report.was_sent && applicant.failures > 0 && applicant.id.arrived < last_success_;

  if (phase_ == Phase::open) {
    // Only a failed probe makes it an outage, and not a false alarm.
    if (pass.issued >= last_failure_) {
      window_.shrink_to_one();
      recovery_began_ = never;
    }
    if (pass.issued >= last_failure_sent_) open(pass, moment);
    return own_fault ? Excuse::none : Excuse::probe;
  }
  // Other refusals are dealt with by the window, which shrinks until they stop or come alone.
  const bool shows_health = phase_ == Phase::closed || failure == Failure::late || failure == Failure::alone;
  if (failed && shows_health && !own_fault) count_failure(pass, moment);
  if (window_.is_at_limit()) last_released_ = std::max(last_released_, pass.tick);
  return failure == Failure::perhaps_overload ? Excuse::overshoot : Excuse::none;
}

void HoldingBreaker::count_success(const Pass& pass, const Moment& moment) {
  last_success_ = moment.now;
  streak_.end_by_success(pass, moment.now);
  if (successes_ < settings_.success_threshold) ++successes_;
  // If only one request ever failed there was no outage, and no reason to ration the others.
  if (suspect_request_ && pass.applicant.id != suspect_request_) begin(std::nullopt, moment);
  suspect_request_.reset();
}

void HoldingBreaker::count_failure(const Pass& pass, const Moment& moment) {
  streak_.extend(pass);
  if (!streak_.shows_outage(settings_.failure_threshold, moment.now)) return;
  const int failures = streak_.length();
  // Behind a window, others may not have failed only because they were not let through.
  if (phase_ == Phase::closed) {
    begin(moment.now, moment);
    suspect_caller_ = streak_.only_caller();
    suspect_request_ = streak_.only_request();
  }
  failures_at_opening_ = failures;
  open(pass, moment);
}

void HoldingBreaker::open(const Pass& failed, const Moment& moment) {
  phase_ = Phase::open;
  last_failure_ = moment.now;
  last_failure_sent_ = failed.issued;
  successes_ = 0;
  streak_.forget();
  window_.interrupt(failed, moment.now);
}

void HoldingBreaker::on_empty(const Moment& moment) {
  // Closing while the last of the backlog still fills the upstream would fail new arrivals and reopen.
  const bool is_answered = streak_.last_success() >= last_released_ || window_.in_flight() == 0;
  if (phase_ == Phase::recovering && successes_ >= settings_.success_threshold && is_answered)
    begin(std::nullopt, moment);
}

}  // namespace retry_proxy
