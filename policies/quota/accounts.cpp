#include "policies/quota/accounts.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t most_ledgers = 8;
constexpr Duration between_reports{5};
constexpr double plenty = 500;
// Ledgers that are refused more often than this have the provider wrong, and explain nothing.
constexpr double served_for_each_surprise = 25;
constexpr double most_surprises = 4;

}  // namespace

bool Accounts::on_answer(const QuotaReports& reports, const Verdict& verdict, const SendLog& log,
                         TimePoint now) {
  if (!verdict.is_refusal && !std::ranges::equal(ledgers_, reports, {}, &Ledger::name, &QuotaReport::name)) {
    for (auto ledger = ledgers_.begin(); ledger != ledgers_.end();) {
      const bool is_named = std::ranges::count(reports, ledger->name(), &QuotaReport::name) > 0;
      ledger =
          !is_named && ledger->on_silence(verdict, !reports.empty()) ? ledgers_.erase(ledger) : ledger + 1;
    }
  }
  bool is_low = false;
  for (const QuotaReport& report : reports) {
    auto ledger = std::ranges::find(ledgers_, report.name, &Ledger::name);
    if (ledger == ledgers_.end()) {
      if (ledgers_.size() == most_ledgers) ledgers_.erase(ledgers_.begin());
      ledger = ledgers_.emplace(ledgers_.end(), report.name);
    }
    ledger->on_report(report, verdict, log, now);
    // With no reset the ledger can only guess at the period, and the refusals must teach the rate.
    is_low = is_low || (ledger->binds() && ledger->is_low() && report.reset > Duration{0});
    first_report_ = std::min(first_report_, now);
    last_report_ = now;
  }
  if (!verdict.is_refusal) {
    surprises_ = std::max(surprises_ - 1 / served_for_each_surprise, 0.0);
  } else if (is_low && verdict.sent > last_surprise_) {
    surprises_ = std::min(surprises_ + 1, 2 * most_surprises);
    last_surprise_ = now;
  }
  return is_low && surprises_ <= most_surprises;
}

bool Accounts::can_do_without_report(const SendLog& log, TimePoint now) const {
  return now < last_report_ + between_reports && std::ranges::all_of(ledgers_, [&](const Ledger& ledger) {
           return ledger.is_mostly_left(log) && ledger.spare(log) > plenty;
         });
}

void Accounts::on_send(TimePoint now) {
  for (Ledger& ledger : ledgers_) {
    if (ledger.binds()) ledger.on_send(now);
  }
}

Seconds Accounts::longest_period() const {
  Seconds longest{0};
  for (const Ledger& ledger : ledgers_) longest = std::max(longest, ledger.period());
  return longest;
}

}  // namespace retry_proxy
