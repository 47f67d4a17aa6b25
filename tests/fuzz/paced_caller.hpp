#pragma once

#include <cmath>
#include <deque>
#include <memory>

#include "policies/quota/quotas.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz {

// One caller of a rate-limited upstream, whose pacer is told what the fuzzer makes up.
class PacedCaller {
 public:
  static constexpr Caller caller{7, 7};
  static constexpr Rate stated{5, std::chrono::seconds(1)};

  PacedCaller(std::optional<Rate> rate, TimePoint now) : is_stated_(rate.has_value()) {
    quotas->configure({.rate = rate}, now);
  }

  // Sends one attempt if it is the caller's turn, and has it end as the report says.
  bool send(const AttemptReport& report, TimePoint now) {
    const auto pass = quotas->queue().pass_if_well({.caller = caller}, now);
    if (pass) quotas->queue().report(*pass, report, now);
    if (pass && report.succeeded()) served_.push_back(now);
    while (!served_.empty() && served_.front() <= now - stated.per) served_.pop_front();
    require(!is_stated_ || static_cast<double>(served_.size()) <= stated.count,
            "a stated rate is never passed");
    for (const CallerReading& reading : quotas->read(now).busiest)
      require(!reading.rate || (std::isfinite(*reading.rate) && *reading.rate >= 0), "a rate is a number");
    return pass.has_value();
  }

  TimePoint next_turn(TimePoint now) const { return quotas->forecast({.caller = caller}, now).first; }

  const std::shared_ptr<Quotas> quotas = std::make_shared<Quotas>();

 private:
  bool is_stated_;
  std::deque<TimePoint> served_;
};

}  // namespace retry_proxy::fuzz
