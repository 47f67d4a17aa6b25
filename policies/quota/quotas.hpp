#pragma once

#include "policies/admission/queue.hpp"
#include "policies/quota/pacers.hpp"

namespace retry_proxy {

// Paces the attempts of each of one upstream's callers. All workers and routes share it, and it outlives
// reloads.
class Quotas {
 public:
  // Must come before any request under these settings. What has been counted and learned is kept.
  void configure(const RateLimitSettings& settings, TimePoint now) {
    queue_.configure({.rate_limit = settings}, now);
  }
  RateLimitReading read(TimePoint now) {
    return queue_.inspect([&](std::size_t /*waiting*/) { return pacers_.read(now); });
  }
  AdmissionQueue& queue() { return queue_; }

  // When a request that joined the queue now could go, at best, and how long it may wait.
  std::pair<TimePoint, Duration> forecast(const Applicant& applicant, TimePoint now) {
    return queue_.inspect([&](std::size_t /*waiting*/) {
      return std::pair(pacers_.forecast(applicant, now), pacers_.patience().max_wait);
    });
  }
  // Each runs the function under the queue's lock, and lets go any request whose turn that has brought.
  template <class Change>
  void change_pacer(Scope caller, TimePoint now, Change change) {
    queue_.amend(Caller{caller, caller}, now,
                 [&](const Moment& /*moment*/) { change(pacers_.pacer_of(caller, now)); });
  }
  template <class Change>
  void change_all(TimePoint now, Change change) {
    queue_.amend(std::nullopt, now, [&](const Moment& /*moment*/) { change(pacers_); });
  }

 private:
  Pacers pacers_;
  AdmissionQueue queue_{{&pacers_}};
};

}  // namespace retry_proxy
