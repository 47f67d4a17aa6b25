#pragma once

#include <vector>

#include "policies/retry/retry_run.hpp"

// Predicts a policy's waits without sending anything, for `explain`.
namespace retry_proxy {

struct WaitRange {
  Duration min{0};
  Duration max{0};

  bool operator==(const WaitRange&) const = default;
};

// What a policy does with a request whose every attempt fails at once, with no hint.
struct Schedule {
  static constexpr std::size_t most_listed = 1'000;

  std::vector<WaitRange> waits;  // one between each two attempts, up to most_listed
  // Past most_listed waits these two are upper bounds, exact if the waits have stopped growing.
  int most_attempts = 1;
  Duration max_total_wait{0};
  Duration max_total_hinted_wait{0};  // if instead the upstream asks for long waits
  Stop stop = Stop::attempts;         // of the run with the most attempts
};

// Found by driving RetryRun with the shortest draws and with the longest.
Schedule schedule_of(const RetryPolicy& policy, Timeout total_timeout);

}  // namespace retry_proxy
