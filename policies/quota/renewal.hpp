#pragma once

#include "policies/quota/quota_report.hpp"

namespace retry_proxy {

// Works out how a quota is renewed, which no header says: steadily, as a bucket is, or a period after it was
// used, as a window is. In a bucket the time to the reset is in proportion to what is used.
class Renewal {
 public:
  // `reset` counts from when the attempt was sent, and `took` is the time until its answer.
  void observe(const QuotaReport& report, double limit, Seconds reset, Seconds took);

  bool is_bucket() const { return is_bucket_; }
  // A window that has just begun looks like a very slow bucket, until its reset fails to grow with use.
  bool is_settled() const;
  // The time in which a whole limit is renewed.
  Seconds period() const { return period_; }

 private:
  struct Range {
    Seconds least{0};
    Seconds most = longest_duration;
  };

  void test_bucket(const QuotaReport& report, double limit, Range reset);
  Seconds time_to_fill() const;

  Range filling_;  // what the time to fill could be, if it is a bucket
  Range resets_{longest_duration, Seconds{0}};
  Seconds window_{1};
  double doubt_ = 0;  // of its being a bucket
  bool is_bucket_ = false;
  Seconds period_{1};
};

}  // namespace retry_proxy
