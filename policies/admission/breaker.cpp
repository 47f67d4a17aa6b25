#include "policies/admission/breaker.hpp"

#include <algorithm>
#include <cassert>
#include <limits>
#include <utility>

namespace retry_proxy {
namespace {

// After this long with no result, one more held request goes, so that a hanging one blocks nobody.
constexpr Duration stall_time{1'000};
// A failed probe ends a request that may not be resent, so such a request is chosen to probe only once each
// of the others has failed this often.
constexpr int unsafe_handicap = 20;

}  // namespace

std::optional<Patience> Breaker::configure(const Protections& settings) {
  if (!settings.circuit) *this = {};
  settings_ = settings.circuit.value_or(settings_);
  return settings.circuit ? std::optional(patience_of(settings_)) : std::nullopt;
}

TimePoint Breaker::turn_of(const Applicant& applicant) const {
  return applicant.id == lone_failer_ ? regular_turn() : earliest_turn();
}

TimePoint Breaker::regular_turn() const {
  if (is_closed()) return at_once;
  const bool windowed = settings_.hold && phase_ == Phase::recovering;
  if (windowed ? window_.has_room(in_flight_) : in_flight_ < settings_.half_open_requests)
    return timeout_end();
  return settings_.hold ? std::max(timeout_end(), last_activity_ + stall_time) : never;
}

// One request's failures prove little, so any other may try at once.
bool Breaker::wants_second_opinion() const {
  return settings_.hold && phase_ == Phase::open && lone_failer_ && !asking_another_;
}

int Breaker::rank(const Applicant& applicant) const {
  if (phase_ != Phase::open) return 0;
  return applicant.failures + (applicant.always_resendable ? 0 : unsafe_handicap);
}

void Breaker::on_pass(const Applicant& applicant, bool has_waited, const Moment& moment) {
  if (!is_closed()) ++in_flight_;
  if (has_waited) backlog_unanswered_ = in_flight_;
  if (phase_ == Phase::open && applicant.id != lone_failer_) asking_another_ = true;
  last_activity_ = moment.now;
}

bool Breaker::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  const RequestId& id = pass.applicant.id;
  const bool failed = report.kind == AttemptReport::Kind::failure;
  const bool current = pass.tick >= phase_began_;
  // It fails again although others have succeeded in its lifetime, which says nothing about the upstream.
  const bool own_fault = settings_.hold && pass.applicant.failures > 0 && id.arrived < last_success_;
  const bool free_probe = failed && current && settings_.hold && phase_ == Phase::open && !own_fault;

  if (current) {
    if (!is_closed()) --in_flight_;
    assert(in_flight_ >= 0);
    if (backlog_unanswered_ > 0) --backlog_unanswered_;
    if (id != lone_failer_) asking_another_ = false;
    last_activity_ = moment.now;
    if (failed) count_failure(id, own_fault, moment);
    if (report.kind == AttemptReport::Kind::success) count_success(id, moment);
  } else if (failed && id != lone_failer_) {
    lone_failer_.reset();
  }
  if (settings_.hold && report.hint > Duration{0}) {
    // Pause keeps everybody back for the hint, in place of the timeout. Probing begins when it ends.
    open(moment);
    timeout_start_ = at_once;
    lone_failer_.reset();
  }
  return free_probe;
}

void Breaker::on_empty(const Moment& moment) {
  // Closing while the last of the backlog still fills the upstream would fail new arrivals and reopen.
  if (phase_ != Phase::recovering || backlog_unanswered_ > 0 || successes_ < settings_.success_threshold)
    return;
  enter(Phase::closed, moment);
  streak_ = 0;
  lone_failer_.reset();
}

void Breaker::enter(Phase phase, const Moment& moment) {
  phase_ = phase;
  phase_began_ = moment.tick;
  in_flight_ = 0;
  backlog_unanswered_ = 0;
  asking_another_ = false;
}

void Breaker::open(const Moment& moment) {
  // The probes of a holding circuit stay valid when one of them fails.
  if (phase_ != Phase::open || !settings_.hold) enter(Phase::open, moment);
  successes_ = 0;
  timeout_start_ = moment.now;
}

void Breaker::count_success(const RequestId& id, const Moment& moment) {
  if (phase_ == Phase::open) {
    // If only one request ever failed there was no outage, and no reason to ration the others.
    const bool false_alarm = lone_failer_ && id != lone_failer_;
    window_ = false_alarm ? ReleaseWindow(std::numeric_limits<int>::max()) : ReleaseWindow();
    // Probes that still hang must not fill the window; a rejecting circuit goes on counting its own.
    if (settings_.hold) enter(Phase::recovering, moment);
    phase_ = Phase::recovering;
    timeout_start_ = at_once;
  } else if (phase_ == Phase::recovering) {
    window_.grow(moment.waiting, moment.now);
  }
  if (successes_ < settings_.success_threshold) ++successes_;
  streak_ = 0;
  lone_failer_.reset();
  last_failer_.reset();
  last_success_ = moment.now;
}

void Breaker::count_failure(const RequestId& id, bool own_fault, const Moment& moment) {
  const bool others_failing = std::exchange(last_failer_, id).value_or(id) != id;
  if (!own_fault || phase_ == Phase::open) extend_streak(id);
  const bool tripped = streak_ >= settings_.failure_threshold;

  if (is_closed()) {
    if (tripped) open(moment);
  } else if (phase_ == Phase::recovering && settings_.hold) {
    if (!own_fault || others_failing) window_.shrink(in_flight_);
    // Refusals come back sooner than answers, so a streak alone may only mean that the window overshot.
    if (tripped && in_flight_ == 0) open(moment);
  } else {
    open(moment);
  }
}

void Breaker::extend_streak(const RequestId& id) {
  if (streak_ == 0) {
    lone_failer_ = id;
  } else if (id != lone_failer_) {
    lone_failer_.reset();
  }
  if (streak_ < settings_.failure_threshold) ++streak_;
}

}  // namespace retry_proxy
