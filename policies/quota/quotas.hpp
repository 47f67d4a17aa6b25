#pragma once

#include "policies/admission/queue.hpp"
#include "policies/quota/quota_reading.hpp"

namespace retry_proxy {

// Paces the attempts of each of one upstream's callers. All workers and routes share it, and it outlives
// reloads.
class Quotas {
 public:
  // Must come before any request under these settings. What has been counted and learned is kept.
  void configure(const RateLimitSettings& settings, TimePoint now);
  RateLimitReading read(TimePoint now);
  AdmissionQueue& queue();
};

}  // namespace retry_proxy
