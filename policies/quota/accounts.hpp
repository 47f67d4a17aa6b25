#pragma once

#include <algorithm>

#include "policies/quota/ledger.hpp"

namespace retry_proxy {

// One caller's ledgers: one for each quota that the provider reports, for as long as it does.
class Accounts {
 public:
  // For a refusal, returns whether the ledgers explain it and can be left to avoid the next.
  bool on_answer(const QuotaReports& reports, const Verdict& verdict, const SendLog& log, TimePoint now);
  // Reading every response would be most of the cost of fast traffic that is nowhere near its quotas.
  bool can_do_without_report(const SendLog& log, TimePoint now) const;
  void on_send(TimePoint now);

  // Runs the function on each ledger that binds.
  template <class Look>
  void for_each(Look look) const {
    for (const Ledger& ledger : ledgers_) {
      if (ledger.binds()) look(ledger);
    }
  }
  bool binds() const { return std::ranges::any_of(ledgers_, &Ledger::binds); }
  Seconds longest_period() const;
  TimePoint first_report() const { return first_report_; }

 private:
  std::vector<Ledger> ledgers_;
  TimePoint first_report_ = never;
  TimePoint last_report_ = at_once;
  double surprises_ = 0;  // recent refusals, counting those that were in flight together as one
  TimePoint last_surprise_ = at_once;
};

}  // namespace retry_proxy
