#include "policies/quota/ledger.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

// No quota is renewed less often than monthly.
constexpr Duration furthest_reset = std::chrono::hours(24 * 32);
// An attempt that is answered later than this is taken to have arrived by then.
constexpr Duration time_to_arrive{20};
// A fleet hears of its attempts a round at a time, so it measures over several rounds.
constexpr Seconds shared_costing_time{1};
constexpr int most_frozen_reports = 2;
constexpr Duration proof_lasts = std::chrono::minutes(10);
// An attempt that has not been refused after this long was accepted.
constexpr Duration time_to_refuse{500};
constexpr double attempts_in_cost = 24;
// A provider that reports a quota only when it refuses is doubted after this many windows' worth.
constexpr double windows_unreported = 20;

}  // namespace

void Ledger::on_send(TimePoint now) {
  last_sent_ = now;
  const Seconds interval{1 / rate(false)};
  renewal_.is_bucket() ? spacing_.on_send(interval, now) : spacing_.pace_after(interval, now);
}

void Ledger::on_report(const QuotaReport& report, const Verdict& verdict, const SendLog& log, TimePoint now) {
  // Another limit under the same name is another quota, as for another model.
  if (report.limit && *report.limit != limit_) {
    if (verdict.sent < latest_.sent) return;
    *this = Ledger(std::move(name_));
  }
  silences_ = 0;
  is_current_ = report.reset <= furthest_reset && report.window <= furthest_reset;
  if (!is_current_) return;
  limit_ = report.limit.value_or(std::max(limit_, report.remaining + 1));
  counts_requests_ = report.counts_requests;

  const Seconds took = now - verdict.sent;
  const Seconds reset = report.reset.value_or(Duration{0}) + (report.is_reset_dated ? took : Seconds{0});
  const Balance balance{
      verdict.sent, report.remaining, later(verdict.sent, reset - report.reset_error),
      report.reset ? later(verdict.sent, reset + std::min<Seconds>(took, time_to_arrive)) : never};
  const TimePoint batch = log.batch_of(verdict.sent).first;
  const bool is_newer = batch > latest_.sent;
  // A reset never moves earlier, so what was learned from the last one was untrue.
  if (is_newer && later(balance.reset_latest, report.reset_error + Seconds{1}) < latest_.reset_earliest)
    renewal_ = {};
  renewal_.observe(report, limit_, reset, took);

  if (is_newer) {
    judge_honesty(balance, verdict, log);
    learn_cost(log, verdict.senders > 1);
    move_on_to(balance);
    if (renewal_.is_bucket())
      spacing_.pull_forward(Seconds{(limit_ - left(log)) / refill_rate()} * quota_margin, balance.sent);
  } else if (balance.remaining <= latest_.remaining && batch == log.batch_of(latest_.sent).first) {
    latest_ = balance;
  }
  if (verdict.is_refusal && is_low()) {
    is_believed_ = true;
    last_refusal_ = now;
  }
  if (cost_weight_ == 0 && !counts_requests_) guess_cost(log, verdict.senders);
  if (!renewal_.is_bucket())
    room_.observe({verdict.sent, report.remaining, limit_, period(), counts_requests_, verdict.is_refusal},
                  log, now);
}

void Ledger::move_on_to(Balance balance) {
  // What others took of one long window says little of the next.
  if (WindowRoom::is_long(period()) && balance.remaining > latest_.remaining + limit_ / 4) room_ = {};
  // Resets are rounded up, so the earliest reading of one window is the best.
  const bool is_same_window = balance.remaining < latest_.remaining && balance.sent < latest_.reset_earliest;
  if (is_same_window && !renewal_.is_bucket())
    balance.reset_latest = std::min(balance.reset_latest, latest_.reset_latest);
  latest_ = balance;
}

// A provider that goes on serving what it says it has no room for is not enforcing this quota. Only a refusal
// makes it believed again.
void Ledger::judge_honesty(const Balance& balance, const Verdict& verdict, const SendLog& log) {
  const double own = log.total_at(balance.sent) - log.total_at(later(balance.sent, -period()));
  const bool is_frozen =
      balance.remaining == latest_.remaining && balance.remaining + own * cost_ < limit_ / 2;
  frozen_reports_ = is_frozen && balance.sent > later(last_refusal_, proof_lasts) ? frozen_reports_ + 1 : 0;
  if (verdict.was_long_shot || frozen_reports_ >= most_frozen_reports) is_believed_ = false;
}

// Until two reports can be compared, all that is used is taken to be ours.
void Ledger::guess_cost(const SendLog& log, double senders) {
  const double own = log.batch_of(latest_.sent).total - log.total_at(later(latest_.sent, -period()));
  cost_ = std::clamp((limit_ - latest_.remaining) / std::max(own, senders), 1.0, std::max(limit_ / 4, 1.0));
}

// It measures up to the balance that is being replaced, whose batch has had time to be answered.
void Ledger::learn_cost(const SendLog& log, bool is_shared) {
  const double total = log.batch_of(latest_.sent).total;
  const double attempts = total - costed_total_;
  if (attempts < 1 || (is_shared && latest_.sent < later(costed_.sent, shared_costing_time))) return;
  const Balance before = std::exchange(costed_, latest_);
  costed_total_ = total;
  if (before.sent == at_once) return;
  double fall = before.remaining - latest_.remaining;
  if (renewal_.is_bucket()) {
    const double refill = refill_rate() * Seconds(latest_.sent - before.sent).count();
    fall += refill;
    // What a full bucket spills is nobody's cost.
    if (before.remaining + 1 + refill > limit_)
      fall = std::min(fall, attempts * (counts_requests_ ? 1 : limit_ - latest_.remaining));
  } else if (counts_requests_ || fall <= 0 || latest_.sent >= before.reset_latest) {
    return;
  }
  const double weight = std::min(cost_weight_, attempts_in_cost);
  cost_ =
      std::max(std::min((cost_ * weight + fall) / (weight + attempts), limit_), counts_requests_ ? 1 : 0.01);
  cost_weight_ = weight + attempts;
}

bool Ledger::on_silence(const Verdict& verdict, bool names_another) {
  if (verdict.sent <= latest_.sent) return false;
  // Some providers have a quota for each kind of request, and report only the one that applied.
  is_current_ = is_current_ && !names_another;
  return verdict.was_long_shot || ++silences_ > windows_unreported * std::max(capacity(), 1.0);
}

double Ledger::left(const SendLog& log) const {
  const SendLog::Batch batch = log.batch_of(latest_.sent);
  const double counted = log.total_at(latest_.sent);
  // Those that left just before it, and are still unanswered, may have been overtaken.
  const double overtaken = std::max(batch.unanswered - (batch.total - counted), 0.0);
  return std::max(latest_.remaining - cost_ * overtaken, 0.0) - cost_ * (log.total() - counted);
}

// Costs vary, and so does what other programs take.
double Ledger::reserve() const {
  if (counts_requests_ && cost_ < 1.05) return 0;
  return std::min(std::max(cost_ / 2, limit_ / 20), std::max(limit_ - cost_, 0.0) / 2);
}

double Ledger::spare(const SendLog& log) const { return (left(log) - reserve()) / cost_; }

bool Ledger::is_mostly_left(const SendLog& log) const { return left(log) > limit_ / 2; }

double Ledger::rate(bool is_shared) const {
  const double own = renewal_.is_bucket() ? capacity() : room();
  const double nominal = counts_requests_ ? limit_ : own;
  return std::max(is_shared ? nominal : own, 1.0) / period().count() / quota_margin;
}

TimePoint Ledger::spent_until(const SendLog& log) const {
  if (renewal_.is_bucket() || spare(log) >= 1) return at_once;
  // Some windows reset a whole period after the last attempt, though room comes sooner.
  return latest_.reset_earliest < later(latest_.sent, period() * 0.9) ? latest_.reset_earliest : at_once;
}

TimePoint Ledger::turn(const SendLog& log, double ahead, TimePoint now) const {
  // Nobody is turned away on a guess, and the requests ahead may be far cheaper than the average.
  if (!renewal_.is_settled()) ahead = 0;
  if (!counts_requests_) ahead = cost_weight_ < attempts_in_cost ? 0 : std::floor(ahead / 4);
  return renewal_.is_bucket() ? turn_in_bucket(log, ahead, now) : turn_in_window(log, ahead, now);
}

TimePoint Ledger::turn_in_bucket(const SendLog& log, double ahead, TimePoint now) const {
  const double lacking = (ahead + 1 - spare(log)) * cost_;
  const auto refill_time = [this](double amount) { return Seconds{amount / refill_rate()} * quota_margin; };
  TimePoint refilled = lacking > 0 ? later(latest_.sent, refill_time(lacking)) : at_once;
  if (refilled > now) {
    // However overdrawn it seems, it was not below empty after the last attempt that it accepted.
    const double accepted = std::floor(log.total_at(now - time_to_refuse));
    const TimePoint then = std::max(log.time_of(accepted), latest_.sent);
    if (then > latest_.sent)
      refilled = std::min(refilled,
                          later(then, refill_time((log.total() - accepted + ahead + 1) * cost_ + reserve())));
  }
  // An old report says nothing of a bucket that has been full since, so our own attempts bound it too.
  return std::max(refilled, spacing_.turn(Seconds{1 / rate(false)}, std::max(capacity(), 1.0), ahead, now));
}

TimePoint Ledger::turn_in_window(const SendLog& log, double ahead, TimePoint now) const {
  const double lacking = ahead + 1 - spare(log);
  const auto others_take = [&](TimePoint until) {
    return room_.others(limit_) * std::clamp(Seconds(until - latest_.sent) / period(), 0.0, 1.0);
  };
  if (lacking + others_take(latest_.reset_latest) <= 0) return at_once;
  // Keeping to this suits a fixed window and a sliding one alike.
  const TimePoint has_room = later(log.time_of(log.total() + 1 - room()), period() * quota_margin);
  const bool is_long = WindowRoom::is_long(period());
  if ((has_room <= now || is_long) && lacking + 2 * others_take(now) <= 0) return at_once;
  // Others may have used what was left, and one attempt will tell.
  if (is_long && lacking <= 0 && (log.total() <= log.batch_of(latest_.sent).total || ahead > 0))
    return at_once;
  const TimePoint paced =
      std::max({has_room, spent_until(log), spacing_.turn(Seconds{1 / rate(false)}, 1, 0, now)});
  // After the reset one attempt goes, and its answer says how many may follow.
  const bool awaits_reset = last_sent_ < latest_.reset_latest && left(log) >= 0;
  const TimePoint next = awaits_reset ? std::min(paced, latest_.reset_latest) : paced;
  if (ahead == 0) return next;
  return later(std::max(next, now), period() * std::floor(std::max(lacking - 1, 0.0) / capacity()));
}

QuotaReading Ledger::read(const SendLog& log, TimePoint now) const {
  double level = left(log);
  Seconds resets_in = latest_.reset_latest == never ? Seconds{0} : Seconds(latest_.reset_latest - now);
  if (renewal_.is_bucket()) {
    level += refill_rate() * Seconds(now - latest_.sent).count();
    resets_in = Seconds{(limit_ - level) / refill_rate()};
  } else if (now >= latest_.reset_latest) {
    const TimePoint window_began = std::max(latest_.reset_latest, later(now, -period()));
    level = limit_ - cost_ * (log.total() - log.total_at(window_began));
  }
  return {name_, limit_, std::clamp(std::floor(level), 0.0, limit_),
          from_milliseconds(std::max(resets_in.count(), 0.0) * 1'000),
          level < 1 || (binds() && turn(log, 0, now) > now)};
}

}  // namespace retry_proxy
