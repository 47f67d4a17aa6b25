#include "policies/quota/ledger.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

double K(const char* n, double d) { const char* v = getenv(n); return v ? atof(v) : d; }
const double KM = K("KM", 0.1), KQ = K("KQ", 0.4), KA = K("KA", 1.5), KW = K("KW", 10), KS = K("KS", 0.3), KD = K("KD", 0.02), KR = K("KR", 1.1), R1 = K("R1", 1), R2 = K("R2", 0.1), KT = K("KT", 0.2);
// No quota is renewed less often than monthly.
constexpr Duration furthest_reset = std::chrono::hours(24 * 32);
constexpr double attempts_in_cost = 24;
// A provider that reports a quota only when it refuses is doubted after this many windows' worth.
constexpr double windows_unreported = 20;

}  // namespace

void Ledger::RecentLeast::note(double value, Seconds period, TimePoint now) {
  if (now >= ends) {
    older = std::exchange(newer, HUGE_VAL);
    ends = later(now, std::max<Seconds>(period, Seconds{K("E", 6)}));
  }
  newer = std::min(newer, value);
}

void Ledger::on_send(TimePoint now) {
  last_sent_ = now;
  const Seconds interval{1 / rate(false)};
  renewal_.is_bucket() ? spacing_.on_send(interval, now) : spacing_.pace_after(interval, now);
}

void Ledger::on_report(const QuotaReport& report, const Verdict& verdict, const SendLog& log, TimePoint now) {
  struct T{Ledger&l;const QuotaReport&r;const Verdict&v;TimePoint n;~T(){static bool t=getenv("TRACE");if(t)printf("%.3f sent %.3f %s rem %g reset %ld bucket %d P %.2f cost %.2f room %.1f\n",Seconds(n.time_since_epoch()).count(),Seconds(v.sent.time_since_epoch()).count(),v.is_refusal?"429":"ok",r.remaining,r.reset->count(),l.renewal_.is_bucket(),l.period().count(),l.cost_,l.room());}} t{*this,report,verdict,now}; // TRACE
  silences_ = 0;
  is_current_ = true;
  if (report.reset > furthest_reset || report.window > furthest_reset) {
    is_believed_ = false;
    return;
  }
  const Seconds took = now - verdict.sent;
  const Seconds reset = report.reset.value_or(Duration{0}) + (report.is_reset_dated ? took : Seconds{0});
  Balance balance{verdict.sent, report.remaining, later(verdict.sent, reset - report.reset_error),
                  report.reset ? later(verdict.sent, reset + std::min<Seconds>(took, Duration{20})) : never};
  const TimePoint batch_began = log.batch_of(verdict.sent).first;
  const bool is_newer = batch_began > latest_.sent;
  // A reset never moves earlier, and a limit stays put. If either does, this is another quota.
  const double limit = report.limit.value_or(std::max(limit_, report.remaining + 1));
  const bool came_early = later(balance.reset_latest, report.reset_error + Seconds{1}) < latest_.reset_earliest;
  const bool is_another = report.limit && limit != limit_;
  if (is_another && verdict.sent < latest_.sent) return;
  if (is_another) *this = Ledger(std::move(name_));
  if (is_newer && came_early) renewal_ = {};
  limit_ = limit;
  counts_requests_ = report.counts_requests;
  renewal_.observe(report, limit_, reset, took);

  if (is_newer || is_another) {
    judge_honesty(balance, verdict, log);
    if (latest_.sent != at_once) learn_cost(latest_, log);
    if (balance.remaining < latest_.remaining && balance.sent < latest_.reset_earliest)
      balance.reset_latest = std::min(balance.reset_latest, renewal_.is_bucket() ? never : latest_.reset_latest);
    latest_ = balance;
  } else if (batch_began == log.batch_of(latest_.sent).first && balance.remaining <= latest_.remaining) {
    latest_ = balance;
  }
  is_believed_ = is_believed_ || verdict.is_refusal;
  if (cost_weight_ == 0 && !counts_requests_) {
    const double own = log.batch_of(latest_.sent).total - log.total_at(later(latest_.sent, -period()));
    cost_ = std::clamp((limit_ - latest_.remaining) / std::max(own, 1.0), 1.0, std::max(limit_ / 4, 1.0));
  }
  if (!renewal_.is_bucket()) learn_room(balance, log, now);
}

// A window has room for what we have used of it and what is left. A fixed one shows that only at its end, but
// shows sooner how fast others use it.
void Ledger::learn_room(const Balance& balance, const SendLog& log, TimePoint now) {
  const double total = log.batch_of(balance.sent).total;
  const auto own_since = [&](TimePoint time) { return total - log.batch_of(later(log.batch_of(time).first, -Seconds{1e-6})).total; };
  const double own = total - log.total_at(later(balance.sent, -period() - Duration{static_cast<int>(KW)}));
  room_.note(own + balance.remaining / cost_, period(), now);
  if (!counts_requests_ || balance.sent < latest_.sent) return;
  const Seconds span = balance.sent - std::max(highest_.sent, later(balance.sent, -2 * period()));
  if (highest_.sent == at_once || balance.remaining >= highest_.remaining || span > period()) {
    highest_ = balance;
  } else if (span > period() * KS) {
    const double by_others = highest_.remaining - balance.remaining - own_since(highest_.sent) - 1;
    room_.note(limit_ - by_others * (period() / span), period(), now);
  }
}

// A provider that goes on serving while it says that nothing is left is not enforcing this quota.
void Ledger::judge_honesty(const Balance& balance, const Verdict& verdict, const SendLog& log) {
  const double own = log.total_at(balance.sent) - log.total_at(later(balance.sent, -period()));
  const bool stays_spent = balance.remaining < 1 && latest_.remaining < 1 && latest_.sent != at_once;
  const bool is_unexplained = period() > Seconds{2} && own * cost_ < limit_ / 4 &&
                              later(balance.sent, period() / 2) < balance.reset_earliest;
  if (balance.remaining >= 1) is_believed_ = true;
  if (!verdict.is_refusal && balance.remaining < 1 && (verdict.was_long_shot || (stays_spent && is_unexplained)))
    is_believed_ = false;
}

void Ledger::learn_cost(const Balance& balance, const SendLog& log) {
  const double attempts = log.batch_of(balance.sent).total - log.batch_of(costed_.sent).total;
  if (attempts < 1 && costed_.sent != at_once) return;
  const Balance before = std::exchange(costed_, balance);
  if (before.sent == at_once) return;
  const Seconds span = balance.sent - before.sent;
  double fall = before.remaining - balance.remaining;
  if (renewal_.is_bucket()) {
    const double refill = refill_rate() * span.count();
    // What a full bucket spills is nobody's cost.
    const bool may_have_spilt = before.remaining + 1 + refill > limit_;
    fall = may_have_spilt ? std::min(fall + refill, counts_requests_ ? attempts : (limit_ - balance.remaining) * attempts)
                          : fall + refill;
  } else if (counts_requests_ || fall <= 0 || balance.sent >= before.reset_latest) {
    return;
  }
  const double weight = std::min(cost_weight_, attempts_in_cost);
  cost_ = std::clamp((cost_ * weight + fall) / (weight + attempts), counts_requests_ ? 1 : 0.01, limit_);
  cost_weight_ = weight + attempts;
}

bool Ledger::on_silence(const Verdict& verdict, bool names_another) {
  if (verdict.sent <= latest_.sent) return false;
  // Some providers have a quota for each kind of request, and report only the one that applied.
  is_current_ = is_current_ && !names_another;
  return verdict.was_long_shot || ++silences_ > windows_unreported * std::max(limit_ / cost_, 1.0);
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
  if (counts_requests_ && cost_ < KR) return 0;
  return std::clamp(std::max(R1 * cost_, limit_ * R2), 0.0, std::max(limit_ - cost_, 0.0) / 2);
}

// What other programs take from a window, in attempts of ours.
double Ledger::others() const {
  const double whole = limit_ / cost_;
  return whole - room_.get() > std::max(whole * KD, 0.99) ? std::min(whole - room_.get(), whole) : 0;
}

double Ledger::room() const {
  const double whole = limit_ / cost_;
  const double margin = KM * others() + (counts_requests_ ? KQ * std::sqrt(others()) : KT * std::sqrt(whole));
  return std::max(whole - others() - std::min(margin, whole / 8), 1.0);
}

double Ledger::spare(const SendLog& log) const { return (left(log) - reserve()) / cost_; }

double Ledger::rate(bool is_shared) const {
  const double nominal = limit_ / (is_shared && counts_requests_ ? 1 : cost_);
  return std::max(is_shared || renewal_.is_bucket() ? nominal : room(), 1.0) / period().count() / quota_margin;
}

TimePoint Ledger::spent_until(const SendLog& log) const {
  if (renewal_.is_bucket() || spare(log) >= 1) return at_once;
  // Some windows reset a whole period after the last attempt, though room comes sooner.
  return latest_.reset_earliest < later(latest_.sent, period() * 0.9) ? latest_.reset_earliest : at_once;
}

TimePoint Ledger::turn(const SendLog& log, double ahead, TimePoint now) const {
  return renewal_.is_bucket() ? turn_in_bucket(log, ahead, now) : turn_in_window(log, ahead, now);
}

TimePoint Ledger::turn_in_bucket(const SendLog& log, double ahead, TimePoint now) const {
  const double lacking = (ahead + 1 - spare(log)) * cost_;
  // An old report says nothing of a bucket that has been full since, so our own attempts bound it too.
  return std::max(lacking > 0 ? later(latest_.sent, Seconds{lacking / refill_rate()} * quota_margin) : at_once,
                  spacing_.turn(Seconds{1 / rate(false)}, std::max(limit_ / cost_, 1.0), ahead, now));
}

TimePoint Ledger::turn_in_window(const SendLog& log, double ahead, TimePoint now) const {
  const double lacking = ahead + 1 - spare(log);
  const auto others_take = [&](TimePoint until) {
    return others() * std::clamp(Seconds(until - latest_.sent) / period(), 0.0, 1.0);
  };
  if (lacking + others_take(std::min(latest_.reset_latest, later(latest_.sent, period()))) <= 0) return at_once;
  const TimePoint has_room = later(log.time_of(log.total() + 1 - room()), period() * quota_margin);
  if (has_room <= now && lacking + KA * others_take(now) <= 0) return at_once;
  const TimePoint paced =
      std::max({has_room, spent_until(log), spacing_.turn(Seconds{1 / rate(false)}, 1, 0, now)});
  // After the reset one attempt goes, and its answer says how many may follow.
  const bool awaits_reset = last_sent_ < latest_.reset_latest && left(log) >= 0;
  const TimePoint next = awaits_reset ? std::min(paced, latest_.reset_latest) : paced;
  if (ahead == 0) return next;
  return later(std::max(next, now), period() * std::floor((lacking - 1) * cost_ / limit_));
}

QuotaReading Ledger::read(const SendLog& log, TimePoint now) const {
  double level = left(log);
  Seconds resets_in = latest_.reset_latest == never ? Seconds{0} : Seconds(latest_.reset_latest - now);
  if (renewal_.is_bucket()) {
    level += refill_rate() * Seconds(now - latest_.sent).count();
    resets_in = Seconds{(limit_ - level) / refill_rate()};
  } else if (now >= latest_.reset_latest) {
    level = limit_ - cost_ * (log.total() - log.total_at(std::max(latest_.reset_latest, later(now, -period()))));
  }
  return {name_, limit_, std::clamp(std::floor(level), 0.0, limit_), from_milliseconds(resets_in.count() * 1'000)};
}

}  // namespace retry_proxy
