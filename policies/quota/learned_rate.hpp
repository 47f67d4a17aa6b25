#pragma once

#include <optional>

#include "policies/quota/send_log.hpp"
#include "policies/quota/spacing.hpp"

namespace retry_proxy {

// Finds a provider's rate from its refusals alone. A refusal ends a run of attempts. What the run got through,
// over its time with the wait that followed, is a rate that the provider allows, and over its time without
// the wait is one that it does not. The next run begins at the first, and climbs towards and past the second.
class LearnedRate {
 public:
  // `hint_ends` is when the provider said to come back, if it did. `senders` counts those that will try then.
  void on_refusal(TimePoint sent, std::optional<TimePoint> hint_ends, double senders, const SendLog& log,
                  TimePoint now);
  // Call it before the attempts are logged. Only attempts that had to wait show a need for more.
  void on_send(double count, bool has_waited, const SendLog& log, TimePoint now);

  TimePoint shut_until() const { return shut_until_; }
  // For the attempt that has `ahead` others before it. With any ahead it errs on the early side.
  TimePoint turn(double ahead, TimePoint now) const;
  std::optional<double> rate() const { return rate_ > 0 ? std::optional(rate_) : std::nullopt; }
  bool has_been_refused() const { return refused_at_ != at_once; }

 private:
  void begin_run(const SendLog& log, TimePoint now);

  // Of the last run that got anything through.
  TimePoint ended_run_began_ = at_once;
  TimePoint refused_at_ = at_once;
  double refused_rate_ = 0;
  double ended_run_count_ = 0;

  TimePoint reacted_at_ = at_once;  // refusals of attempts from before this are no news
  TimePoint shut_until_ = at_once;
  Seconds refusal_time_{0};
  Seconds last_wait_{0};

  bool is_waiting_ = false;
  TimePoint run_began_ = at_once;
  double count_before_run_ = 0;
  double low_ = 0;
  double high_ = 0;
  double climb_ = 0;  // from 0 at `low_` to 1 at `high_`, and on
  double rate_ = 0;   // zero: none is known
  Spacing spacing_;
};

}  // namespace retry_proxy
