#pragma once

#include "policies/quota/send_log.hpp"

namespace retry_proxy {

// Tells a limiter's refusal from a stray one, or from one that a request earned by itself. A limiter refuses
// the next request too, or else refuses often.
class Suspicion {
 public:
  // `request` is when the refused request arrived. Returns whether a limit has been reached.
  bool confirms(TimePoint sent, TimePoint request, bool is_retry, const SendLog& log, TimePoint now);
  // Whether a request that is waiting should go at once, as a test.
  bool wants_test(TimePoint now) const { return test_ == never && now <= heard_ + Duration{1}; }
  void on_send(bool has_waited, TimePoint now) {
    is_busy_ = has_waited;
    if (test_ == never) test_ = now;
  }
  // Whether the last attempt had to wait.
  bool is_busy() const { return is_busy_; }
  // A refusal has been shown to be a stray.
  void note_stray(TimePoint now);
  bool is_used_to_strays(TimePoint now) const;

 private:
  TimePoint heard_ = at_once;  // of the refusal that is in doubt
  TimePoint request_;
  // The first attempt after that: `never` until there is one, `at_once` if none is due.
  TimePoint test_ = at_once;
  int failed_tests_ = 0;  // in a row
  int trusted_ = 0;       // refusals that need no test, since the last one that was tested was real
  bool is_busy_ = false;
  int strays_ = 0;
  TimePoint last_stray_ = at_once;
  double lately_refused_ = 0;
  double total_ = 0;  // of the log, at the last refusal
};

}  // namespace retry_proxy
