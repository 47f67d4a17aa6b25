#pragma once

#include <algorithm>

#include "policies/admission/gate.hpp"

namespace retry_proxy {

// Keeps every request back until the time that the upstream asked one of them to come back at. It heeds hints
// only on a route that holds requests, since on any other it could only refuse them.
class Pause final : public Gate {
 public:
  std::optional<Patience> configure(const Protections& settings) override {
    if (!settings.circuit) until_ = at_once;
    heeds_hints_ = settings.circuit && settings.circuit->hold;
    return settings.circuit ? std::optional(patience_of(*settings.circuit)) : std::nullopt;
  }

  bool is_calm(TimePoint now) const override { return until_ <= now; }
  TimePoint turn_of(const Applicant&) const override { return until_; }
  TimePoint earliest_turn() const override { return until_; }

  bool on_report(const Pass&, const AttemptReport& report, const Moment& moment) override {
    if (heeds_hints_ && report.hint > Duration{0}) until_ = std::max(until_, moment.now + report.hint);
    return false;
  }

 private:
  bool heeds_hints_ = false;
  TimePoint until_ = at_once;
};

}  // namespace retry_proxy
