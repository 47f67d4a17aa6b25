#include "policies/admission/circuit_watch.hpp"

#include <fmt/core.h>

#include <utility>

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

std::string symptom_of(const AttemptReport& report) {
  if (report.status == 0) return std::string(report.fault);
  if (report.grpc_status != 0) return fmt::format("gRPC status {}", grpc_status_name(report.grpc_status));
  return fmt::format("status {}", report.status);
}

}  // namespace

bool CircuitWatch::configure(const Protections& settings, const Moment& moment) {
  now_ = std::max(now_, moment.now);
  settings_ = settings.circuit;
  if (!settings_) announce_closing("circuit_breaker is off");
  return settings_ && listener_;
}

void CircuitWatch::retire(const std::string& why, TimePoint now) {
  now_ = std::max(now_, now);
  announce_closing(why);
  listener_ = {};
}

Excuse CircuitWatch::on_report(const Pass&, const AttemptReport& report, const Moment& moment) {
  if (report.failed() || report.has_hint()) {
    last_failure_ = report;
    successes_ = 0;
  } else if (report.succeeded() && announced_ != CircuitState::closed) {
    ++successes_;
  }
  // By another thread's clock, a very short timeout may have passed already.
  if (announced_ == CircuitState::closed && report.failed() &&
      circuit_.stage(moment.now) == CircuitState::open) {
    now_ = std::max(now_, moment.now);
    announce(CircuitState::open, why_open());
  }
  review(moment.now);
  return Excuse::none;
}

CircuitState CircuitWatch::state() const {
  return pauses_.stops_everybody(now_) ? CircuitState::open : circuit_.stage(now_);
}

TimePoint CircuitWatch::review(TimePoint now) {
  if (!settings_ || !listener_) return never;
  now_ = std::max(now_, now);
  if (const CircuitState latest = state(); latest != announced_) {
    if (latest == CircuitState::closed) announce_closing(why_closed());
    if (latest == CircuitState::open) announce(latest, why_open());
    if (latest == CircuitState::half_open) announce(latest, why_half_open());
  }
  was_hinted_ = pauses_.stops_everybody(now_);
  if (was_hinted_) return pauses_.stops_everybody_until();
  const TimePoint half_open_at = circuit_.is_holding() ? at_once : circuit_.shut_until({});
  return half_open_at > now_ ? half_open_at : never;
}

void CircuitWatch::announce(CircuitState state, const std::string& why) {
  if (!listener_) return;
  if (std::exchange(announced_, state) == CircuitState::closed) {
    last_closed_ = now_;
    successes_ = 0;
    has_opened_ = false;
  }
  if (state == CircuitState::open && !std::exchange(has_opened_, true))
    history_ = {history_.openings + 1, now_, why};
  listener_(state, why);
}

void CircuitWatch::announce_closing(const std::string& why) {
  if (announced_ == CircuitState::closed) return;
  const std::string time_open = format_duration(std::chrono::round<Duration>(now_ - last_closed_));
  announce(CircuitState::closed,
           fmt::format("{}; it was {} for {}", why, has_opened_ ? "open" : "half open", time_open));
}

std::string CircuitWatch::why_open() const {
  const std::string symptom =
      symptom_of(last_failure_) + (last_failure_.is_injected ? " (injected by fault)" : "");
  if (circuit_.stage(now_) != CircuitState::open && pauses_.stops_everybody(now_))
    return fmt::format("the upstream asked for a wait of {}, with {}", format_duration(last_failure_.hint),
                       symptom);
  const std::string effect = circuit_.is_holding()
                                 ? "requests are held"
                                 : "requests are refused for " + format_duration(settings_->timeout);
  const bool was_trial = !circuit_.is_holding() && announced_ == CircuitState::half_open;
  const int failures = was_trial ? 1 : circuit_.failures_at_opening();
  if (failures > 1)
    return fmt::format("{} attempts in a row failed, the last with {}; {}", failures, symptom, effect);
  return fmt::format("{} failed with {}; {}", was_trial ? "a trial request" : "an attempt", symptom, effect);
}

std::string CircuitWatch::why_half_open() const {
  if (announced_ == CircuitState::closed) return "after a pause or a reload, requests go out gradually";
  if (was_hinted_) return "the wait that the upstream asked for is over";
  if (circuit_.is_holding()) return "a probe got through, and held requests go out gradually";
  return fmt::format("its timeout of {} has passed, and trial requests may go",
                     format_duration(settings_->timeout));
}

std::string CircuitWatch::why_closed() const {
  if (successes_ > 0)
    return fmt::format("{} attempt{} succeeded", successes_, successes_ == 1 ? "" : "s in a row");
  return was_hinted_ ? "the wait that the upstream asked for is over" : "nothing has failed since the pause";
}

}  // namespace retry_proxy
