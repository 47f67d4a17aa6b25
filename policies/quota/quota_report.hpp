#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "policies/time.hpp"

namespace retry_proxy {

// What one response says of one quota. The numbers are finite and not negative, but may be untrue.
struct QuotaReport {
  std::string name;                // tells it from the response's other quotas; at most 32 printable bytes
  bool counts_requests = true;     // rather than tokens, bytes or points
  bool is_usually_bucket = false;  // this family's makers refill steadily, and `reset` is when it is full
  std::optional<double> limit;
  double remaining = 0;
  std::optional<Duration> reset;
  // The reset was given as a date, so it counts from the response's arrival and may be negative. Otherwise it
  // counts from whenever the provider looked at the quota.
  bool is_reset_dated = false;
  Duration reset_error{0};  // how far rounding and clocks may have moved it, either way
  std::optional<Duration> window;
};

using QuotaReports = std::vector<QuotaReport>;
// Reads a response's reports, which is not always worth doing.
using QuotaSource = std::function<QuotaReports()>;

}  // namespace retry_proxy
