#include "policies/circuit.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace retry_proxy {
namespace {

// After this long with no result, one more held request goes, so that a hanging one blocks nobody.
constexpr Duration stall{1'000};

// Lower probes first. A failed probe ends a request that may not be resent, so it is nearly the last resort.
std::int64_t probe_rank(const Applicant& applicant) {
  constexpr std::int64_t handicap = 20;
  return applicant.failures + (applicant.always_resendable ? 0 : handicap);
}

}  // namespace

Circuit::Circuit(const CircuitSettings& settings) : settings_(settings) {}

void Circuit::reconfigure(const CircuitSettings& settings) { settings_ = settings; }

Admission Circuit::admit(const Applicant& applicant, TimePoint now) {
  const bool nobody_ahead = held_.empty() || (held_.size() == 1 && held_.begin()->first == lone_failer_);
  if (nobody_ahead && may_go(applicant.id, now)) return {.permit = grant(applicant, now)};
  if (settings_.hold && held_.size() < settings_.max_held) {
    held_.emplace(applicant.id, applicant);
    return {.kind = Admission::Kind::held};
  }
  return {.kind = Admission::Kind::rejected,
          .retry_after = std::chrono::ceil<Duration>(std::max(open_until(), now) - now)};
}

void Circuit::leave(const RequestId& id) { held_.erase(id); }

bool Circuit::report(Permit permit, const RequestId& id, const AttemptReport& report, TimePoint now) {
  const bool failed = report.kind == AttemptReport::Kind::failure;
  const bool current = permit.epoch == epoch_;
  // It fails again although others have succeeded in its lifetime, which says nothing about the upstream.
  const bool own_fault = settings_.hold && permit.repeat && id.arrived < last_success_;
  const bool free_probe = failed && current && settings_.hold && phase_ == Phase::open && !own_fault;

  if (current) {
    if (phase_ != Phase::closed) --in_flight_;
    if (backlog_unanswered_ > 0) --backlog_unanswered_;
    if (id != lone_failer_) asking_another_ = false;
    last_activity_ = now;
    if (failed) count_failure(id, own_fault, now);
    if (report.kind == AttemptReport::Kind::success) count_success(id, now);
  } else if (failed && id != lone_failer_) {
    lone_failer_.reset();
  }
  if (failed && settings_.hold && report.hint > Duration{0}) pause(report.hint, now);
  close_if_recovered(now);
  return free_probe;
}

std::vector<Release> Circuit::release(TimePoint now) {
  std::vector<Release> released;
  if (!settings_.hold) {
    for (const auto& [id, applicant] : held_) released.push_back({.id = id});
    held_.clear();
  }
  for (auto next = next_to_go(now); next != held_.end(); next = next_to_go(now)) {
    released.push_back({.id = next->first, .permit = grant(next->second, now)});
    held_.erase(next);
    backlog_unanswered_ = in_flight_;
  }
  close_if_recovered(now);
  return released;
}

TimePoint Circuit::next_release() const { return held_.empty() ? never : next_turn(); }

std::optional<Permit> Circuit::standing_permit() const {
  if (phase_ != Phase::closed || streak_ > 0) return std::nullopt;
  return Permit{.epoch = epoch_};
}

CircuitState Circuit::state(TimePoint now) const {
  if (phase_ == Phase::closed) return CircuitState::closed;
  return now < open_until() ? CircuitState::open : CircuitState::half_open;
}

void Circuit::enter(Phase phase) {
  phase_ = phase;
  ++epoch_;
  in_flight_ = 0;
  backlog_unanswered_ = 0;
  asking_another_ = false;
}

void Circuit::open(TimePoint now) {
  // The probes of a holding circuit stay valid when one of them fails.
  if (phase_ != Phase::open || !settings_.hold) enter(Phase::open);
  successes_ = 0;
  timeout_start_ = now;
}

void Circuit::pause(Duration hint, TimePoint now) {
  open(now);
  timeout_start_ = TimePoint::min();  // the hint stands in for the timeout
  paused_until_ = std::max(paused_until_, now + hint);
  lone_failer_.reset();  // a hint speaks for the whole route
}

void Circuit::close_if_recovered(TimePoint now) {
  // Closing while the last of the backlog still fills the upstream would fail new arrivals and reopen.
  const bool drained = held_.empty() && backlog_unanswered_ == 0;
  if (phase_ != Phase::recovering || !drained || successes_ < settings_.success_threshold) return;
  if (now < paused_until_) return;
  enter(Phase::closed);
  streak_ = 0;
  lone_failer_.reset();
}

void Circuit::count_success(const RequestId& id, TimePoint now) {
  if (phase_ == Phase::open) {
    // If only one request ever failed there was no outage, and no reason to ration the others.
    const bool false_alarm = lone_failer_ && id != lone_failer_;
    window_ = false_alarm ? ReleaseWindow(std::numeric_limits<int>::max()) : ReleaseWindow();
    // Probes that still hang must not fill the window; a rejecting circuit goes on counting its own.
    if (settings_.hold) enter(Phase::recovering);
    phase_ = Phase::recovering;
    timeout_start_ = TimePoint::min();
  } else if (phase_ == Phase::recovering) {
    window_.grow(held_.size(), now);
  }
  if (successes_ < settings_.success_threshold) ++successes_;
  streak_ = 0;
  lone_failer_.reset();
  last_failer_.reset();
  last_success_ = now;
}

void Circuit::count_failure(const RequestId& id, bool own_fault, TimePoint now) {
  const bool others_failing = std::exchange(last_failer_, id).value_or(id) != id;
  if (!own_fault || phase_ == Phase::open) extend_streak(id);
  const bool tripped = streak_ >= settings_.failure_threshold;

  if (phase_ == Phase::closed) {
    if (tripped) open(now);
  } else if (phase_ == Phase::recovering && settings_.hold) {
    if (!own_fault || others_failing) window_.shrink(in_flight_);
    // Refusals come back sooner than answers, so a streak alone may only mean that the window overshot.
    if (tripped && in_flight_ == 0) open(now);
  } else {
    open(now);
  }
}

void Circuit::extend_streak(const RequestId& id) {
  if (streak_ == 0) {
    lone_failer_ = id;
  } else if (id != lone_failer_) {
    lone_failer_.reset();
  }
  if (streak_ < settings_.failure_threshold) ++streak_;
}

TimePoint Circuit::open_until() const { return std::max(paused_until_, timeout_start_ + settings_.timeout); }

TimePoint Circuit::next_turn() const {
  if (phase_ == Phase::closed) return TimePoint::min();
  const bool windowed = settings_.hold && phase_ == Phase::recovering;
  if (windowed ? window_.has_room(in_flight_) : in_flight_ < settings_.half_open_requests)
    return open_until();
  return settings_.hold ? std::max(open_until(), last_activity_ + stall) : never;
}

// One request's failures prove little, so any other may try at once.
bool Circuit::wants_second_opinion() const {
  return settings_.hold && phase_ == Phase::open && lone_failer_ && !asking_another_;
}

bool Circuit::may_go(const RequestId& id, TimePoint now) const {
  return now >= next_turn() || (wants_second_opinion() && id != lone_failer_ && now >= paused_until_);
}

Circuit::Queue::iterator Circuit::next_to_go(TimePoint now) {
  const bool anyone_may = now >= next_turn();
  if (phase_ != Phase::open) return anyone_may ? held_.begin() : held_.end();
  if (!anyone_may && !wants_second_opinion()) return held_.end();

  auto best = held_.end();
  for (auto entry = held_.begin(); entry != held_.end(); ++entry) {
    const bool better = best == held_.end() || probe_rank(entry->second) < probe_rank(best->second);
    if (better && may_go(entry->first, now)) best = entry;
  }
  return best;
}

Permit Circuit::grant(const Applicant& applicant, TimePoint now) {
  if (phase_ != Phase::closed) ++in_flight_;
  if (phase_ == Phase::open && applicant.id != lone_failer_) asking_another_ = true;
  last_activity_ = now;
  return {.epoch = epoch_, .repeat = applicant.failures > 0};
}

}  // namespace retry_proxy
