#pragma once

#include <mutex>

#include "policies/admission/throttle.hpp"

namespace retry_proxy {

// One route's throttle, for all workers. Only retries take the lock.
class SharedThrottle {
 public:
  SharedThrottle(const ThrottleSettings& settings, std::size_t workers)
      : settings_(settings), throttle_(settings, workers) {}

  const ThrottleSettings& settings() const { return settings_; }
  void count_request(std::size_t worker, TimePoint now) { throttle_.count_request(worker, now); }
  bool try_retry(TimePoint now) {
    const std::lock_guard lock(mutex_);
    return throttle_.try_retry(now);
  }

 private:
  ThrottleSettings settings_;
  std::mutex mutex_;
  Throttle throttle_;
};

}  // namespace retry_proxy
