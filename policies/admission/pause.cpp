#include "policies/admission/pause.hpp"

#include <utility>

namespace retry_proxy {
namespace {

// Attempts can overtake each other, so the last of a quota may go to one that was sent after a refusal.
constexpr int contradictions_of_a_quota = 3;
constexpr int convincing_run = 5;

}  // namespace

TimePoint Pause::turn(TimePoint now) {
  if (now < until_) return until_;
  window_.judge(now);
  return window_.turn();
}

void Pause::adopt(TimePoint until, const Moment& moment) {
  if (moment.now >= until_) window_.interrupt({.tick = moment.tick, .issued = moment.now}, moment.now);
  until_ = std::max(until_, until);
  last_refused_ = moment.tick;
}

bool Pause::doubts_hints() const {
  return contradictions_ >= (is_rate_limit_ ? contradictions_of_a_quota : 1);
}

Excuse Pause::on_report(const Pass& pass, const AttemptReport& report, TimePoint now) {
  const bool was_probe = window_.is_probing() && window_.has_seen(pass) && now >= until_;
  const ReleaseWindow::Failure failure = window_.on_report(pass, report.as_test_of_pause(), now);
  if (report.succeeded()) count_success(pass, now);
  if (!report.has_hint()) return Excuse::none;

  last_refused_ = std::max(last_refused_, pass.tick);
  is_rate_limit_ = report.is_rate_limit;
  if (refusals_in_a_row_ < convincing_run) ++refusals_in_a_row_;
  if (!doubts_hints() || refusals_in_a_row_ == convincing_run) {
    if (now >= until_) is_contradicted_ = false;
    until_ = std::max(until_, now + report.hint);
    own_until_ = std::max(own_until_, now + report.hint);
    window_.interrupt(pass, now);
  }
  // A request that is refused again although others were served in its lifetime must come to an end.
  const bool own_fault = pass.applicant.failures > 0 && pass.applicant.id.arrived < last_success_;
  if (was_probe) return own_fault ? Excuse::none : Excuse::probe;
  return failure == ReleaseWindow::Failure::none ? Excuse::none : Excuse::overshoot;
}

void Pause::count_success(const Pass& pass, TimePoint now) {
  last_success_ = now;
  refusals_in_a_row_ = 0;
  if (now >= until_ || pass.tick <= last_refused_) return;
  if (!std::exchange(is_contradicted_, true) && !doubts_hints()) ++contradictions_;
  if (doubts_hints()) until_ = now;
}

}  // namespace retry_proxy
