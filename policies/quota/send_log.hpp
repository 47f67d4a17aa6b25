#pragma once

#include <vector>

#include "policies/time.hpp"

namespace retry_proxy {

// When one caller's attempts were sent, less those that were refused. Attempts that left at nearly the same
// time form one batch, within which the provider may have seen them in any order. Old batches are merged, so
// the log is bounded and grows coarser with age.
class SendLog {
 public:
  void add(TimePoint now);
  // For attempts that other proxies sent.
  void add_past(TimePoint sent, double count);
  void on_answer(TimePoint sent, bool was_refused);
  // Whether enough is kept to be worth a call of forget_before().
  bool is_long() const { return batches_.size() >= 16; }
  void forget_before(TimePoint time);

  double total() const { return batches_.empty() ? forgotten_ : batches_.back().total; }
  // All that were sent up to that time.
  double total_at(TimePoint time) const;
  // All of the batches before that of the attempt sent then.
  double total_before(TimePoint sent) const;
  // When the total reached that count.
  TimePoint time_of(double count) const;
  // The first attempt at or after that time, roughly.
  TimePoint first_from(TimePoint time) const;

  struct Batch {
    TimePoint first = at_once;
    TimePoint last = at_once;
    double total = 0;  // with all earlier batches
    double unanswered = 0;
  };
  Batch batch_of(TimePoint sent) const;

 private:
  using Batches = std::vector<Batch>;

  Batches::const_iterator first_after(TimePoint time) const;
  double total_before(Batches::const_iterator batch) const;
  void add_from(Batches::const_iterator batch, double count);
  void merge_oldest();

  Batches batches_;
  double forgotten_ = 0;
};

}  // namespace retry_proxy
