#include "policies/quota/pacer.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

constexpr std::size_t most_ledgers = 8;
constexpr Duration least_history = std::chrono::minutes(2);
// With nothing known, the gap after the nth attempt is this over n + 3. That doubles the pace every 100 ms,
// so a refusal is back before many more have left.
constexpr Seconds opening_gap{0.14};
constexpr Seconds delayed_burst{0.02};

}  // namespace

void Pacer::on_rate_change(const std::optional<Rate>& before, TimePoint now) {
  stated_.rescale(before && settings_.rate ? before->a_second() / settings_.rate->a_second() : 0, now);
}

TimePoint Pacer::turn(TimePoint now) const {
  if (delayed_ > 0) {
    const std::optional<double> known = rate(now);
    if (known && static_cast<double>(delayed_) >= std::max<double>(*known * delayed_burst.count(), settings_.burst))
      return never;
  }
  if (is_shared(now)) return std::max(shared_turn(now), std::min(shut_until(), long_shot_at()));
  return std::max(stated_turn(0, now), std::min(learned_turn(0, now), long_shot_at()));
}

TimePoint Pacer::forecast(std::size_t ahead, TimePoint now) const {
  const auto count = static_cast<double>(ahead);
  if (ahead == 0 && long_shot_at() <= now) return is_shared(now) ? now : stated_turn(0, now);
  if (!is_shared(now)) return std::max(stated_turn(count, now), learned_turn(count, now));
  // Its share will grow to a fair one.
  const Allotment& allotment = sharing_->turns.in_force(now);
  const double share = std::max(allotment.share(), 1 / static_cast<double>(allotment.rivals + 1));
  TimePoint turn = std::max(stated_turn(count / share, now), shut_until());
  for (const Ledger& ledger : ledgers_) {
    if (ledger.binds() && ahead > 0) turn = std::max(turn, ledger.turn(log_, count / share, now));
  }
  return turn;
}

TimePoint Pacer::stated_turn(double ahead, TimePoint now) const {
  return settings_.rate ? stated_.turn(stated_interval(), settings_.burst, ahead, now) : at_once;
}

TimePoint Pacer::learned_turn(double ahead, TimePoint now) const {
  TimePoint turn = std::max(paused_until_, learned_.turn(ahead, now));
  if (is_feeling_its_way()) turn = std::max(turn, opening_.turn(opening_gap / (log_.total() + 3), 1, 0, now));
  for (const Ledger& ledger : ledgers_) {
    if (ledger.binds()) turn = std::max(turn, ledger.turn(log_, ahead, now));
  }
  return turn;
}

TimePoint Pacer::shut_until() const {
  TimePoint until = std::max(paused_until_, learned_.shut_until());
  for (const Ledger& ledger : ledgers_) {
    if (ledger.binds() && ledger.is_low()) until = std::max(until, ledger.spent_until(log_));
  }
  return until;
}

TimePoint Pacer::shared_turn(TimePoint now) const {
  const std::optional<double> known = rate(now);
  if (!known) return is_feeling_its_way() ? opening_.turn(opening_gap / (log_.total() + 3), 1, 0, now) : at_once;
  return may_go_out_of_turn(*known, now) ? at_once : sharing_->turns.turn(*known, now);
}

// Waiting for its own turn would slow a proxy down even when the fleet uses little of the quota.
bool Pacer::may_go_out_of_turn(double rate, TimePoint now) const {
  const Allotment& allotment = sharing_->turns.in_force(now);
  const auto members = static_cast<double>(allotment.members);
  const double owed = sharing_->turns.owed(rate, now);
  // A proxy with a queue keeps to its turns, or it would never fall into step.
  const bool has_slack = allotment.has_slack && now > later(sharing_->last_waited, Seconds{2 * members / rate});
  if (const std::optional<double> steady = steady_rate()) {
    // If all members do so at once, they must still fit in a window or a burst.
    const double burst = std::max<double>(settings_.burst, 1);
    const double window = settings_.rate ? std::max(settings_.rate->count, burst) : *steady;
    const bool is_binding = *steady < 2 * rate;
    if (static_cast<double>(allotment.rank) >= std::max(window, 1.0) || stated_turn(0, now) > now) return false;
    if (is_binding && (!has_slack || owed > (burst - 1) / members)) return false;
    if (!is_binding && sharing_->own_part.turn(Seconds{members / *steady}, burst / members + 1, 0, now) > now) return false;
  }
  return std::ranges::all_of(ledgers_, [&](const Ledger& ledger) {
    const double spare = ledger.spare(log_);
    const bool has_plenty = spare >= 2 * members && (has_slack || ledger.period() > Seconds{2});
    return !ledger.binds() || has_plenty || (has_slack && owed == 0 && spare >= 1);
  }) && (steady_rate() || !ledgers_.empty() || (has_slack && owed == 0));
}

TimePoint Pacer::long_shot_at() const {
  return last_sent_ == at_once ? never : last_sent_ + std::max(settings_.max_wait, Duration{1'000});
}

bool Pacer::is_feeling_its_way() const {
  return !settings_.rate && first_report_ == never && !learned_.has_been_refused();
}

std::optional<double> Pacer::steady_rate() const {
  if (!settings_.rate) return learned_.rate();
  return std::min(1 / stated_interval().count(), learned_.rate().value_or(HUGE_VAL));
}

std::optional<double> Pacer::rate(TimePoint now) const {
  double least = steady_rate().value_or(HUGE_VAL);
  for (const Ledger& ledger : ledgers_) {
    if (ledger.binds()) least = std::min(least, ledger.rate(is_shared(now)));
  }
  if (least != HUGE_VAL) return least;
  return is_shared(now) ? sharing_->turns.in_force(now).rate : std::nullopt;
}

double Pacer::pace_so_far() const {
  return settings_.rate ? 1 / stated_interval().count() : (log_.total() + 3) / opening_gap.count();
}

double Pacer::senders(TimePoint now) const {
  return is_shared(now) ? 1 / std::max(sharing_->turns.in_force(now).share(), 1.0 / 64) : 1;
}

void Pacer::on_send(bool has_waited, TimePoint now) {
  now = std::max(now, last_sent_);
  if (long_shot_at() <= now && (is_shared(now) ? shut_until() : learned_turn(0, now)) > now) long_shot_ = now;
  last_sent_ = now;
  if (settings_.rate) stated_.on_send(stated_interval(), now);
  if (is_feeling_its_way()) opening_.on_send(opening_gap * senders(now) / (log_.total() + 4), now);
  learned_.on_send(1, has_waited, log_, now);
  Seconds history = least_history;
  for (Ledger& ledger : ledgers_) {
    ledger.on_send(now);
    history = std::max(history, 2 * ledger.period());
  }
  log_.forget_before(later(now, -history));
  log_.add(now);
  if (!sharing_) return;
  CallerNews& news = sharing_->news;
  ++news.sent;
  news.sent_at = news.sent <= 1 ? now : later(news.sent_at, Seconds(now - news.sent_at) / news.sent);
  if (!is_shared(now)) return;
  sharing_->turns.on_send(rate(now), now);
  if (has_waited) sharing_->last_waited = now;
  // The others are taken to be using their parts too.
  if (sharing_->turns.in_force(now).is_blind) {
    learned_.on_send(senders(now) - 1, has_waited, log_, now);
    log_.add_past(now, senders(now) - 1);
  }
  if (const auto steady = steady_rate())
    sharing_->own_part.on_send(Seconds{static_cast<double>(sharing_->turns.in_force(now).members) / *steady}, now);
}

void Pacer::on_release(TimePoint now) {
  if (delayed_ > 0) --delayed_;
  if (settings_.rate) stated_.push_back(stated_interval(), now);
}

void Pacer::on_answer(TimePoint sent, const QuotaAnswer& answer, TimePoint now) {
  using Kind = QuotaAnswer::Kind;
  now = std::max(now, sent);
  const bool is_refusal = answer.kind == Kind::refused;
  log_.on_answer(sent, is_refusal || answer.kind == Kind::unsent);
  if (sharing_ && (is_refusal || answer.kind == Kind::unsent)) --sharing_->news.sent;
  if (!is_refusal && answer.kind != Kind::served) return;
  const Verdict verdict{sent, is_refusal, sent == long_shot_};
  if (verdict.was_long_shot && !is_refusal) {
    paused_until_ = at_once;
    learned_ = {};
  }
  // The accounts allow for other programs, but those of a fleet cannot.
  const bool is_explained = keep_accounts(verdict, answer, now) &&
                            (!is_shared(now) || now < later(first_report_, Seconds{1.5}));
  if (!is_refusal) return;
  const auto hint_ends = answer.hint > Duration{0} ? std::optional(now + answer.hint) : std::nullopt;
  if (is_explained) {
    paused_until_ = std::max(paused_until_, hint_ends.value_or(at_once));
  } else {
    learned_.on_refusal({sent, hint_ends, senders(now), pace_so_far()}, log_, now);
  }
  if (!sharing_) return;
  sharing_->news.paused_until = shut_until();
  if (!is_explained) sharing_->news.refused_at = sent;
}

bool Pacer::keep_accounts(const Verdict& verdict, const QuotaAnswer& answer, TimePoint now) {
  static const QuotaReports none;
  const QuotaReports& reports = answer.reports != nullptr ? *answer.reports : none;
  if (!verdict.is_refusal && !std::ranges::equal(ledgers_, reports, {}, &Ledger::name, &QuotaReport::name)) {
    std::erase_if(ledgers_, [&](Ledger& ledger) {
      return std::ranges::count(reports, ledger.name(), &QuotaReport::name) == 0 && ledger.on_silence(verdict, !reports.empty());
    });
  }
  bool is_low = false;
  for (const QuotaReport& report : reports) {
    auto ledger = std::ranges::find(ledgers_, report.name, &Ledger::name);
    if (ledger == ledgers_.end()) {
      if (ledgers_.size() == most_ledgers) ledgers_.erase(ledgers_.begin());
      ledger = ledgers_.emplace(ledgers_.end(), report.name);
    }
    ledger->on_report(report, verdict, log_, now);
    is_low = is_low || (ledger->binds() && ledger->is_low() && report.reset);
    first_report_ = std::min(first_report_, now);
  }
  return is_low;
}

void Pacer::allot(const std::optional<Allotment>& allotment, TimePoint now) {
  if (!allotment) return sharing_.reset();
  if (!sharing_) sharing_ = std::make_unique<Sharing>();
  if (allotment->is_sole && is_shared(now)) opening_ = {};
  sharing_->turns.allot(*allotment, now);
}

CallerNews Pacer::tell(Seconds round, TimePoint now) {
  if (!sharing_) return {};
  CallerNews& news = sharing_->news;
  news.recent_rate += (std::max(news.sent, 0.0) / round.count() - news.recent_rate) / 4;
  CallerNews told = news;
  told.sent = std::max(news.sent, 0.0);
  news.sent -= told.sent;
  news.refused_at = at_once;
  told.rate = steady_rate() || !ledgers_.empty() ? rate(now).value_or(0) : 0;
  return told;
}

void Pacer::hear(std::span<const CallerNews> others, TimePoint now) {
  for (const CallerNews& news : others) {
    if (news.sent <= 0) continue;
    const TimePoint sent = std::min(news.sent_at, now);
    if (settings_.rate) stated_.on_send(stated_interval() * news.sent / quota_margin, std::min(sent, now - Duration{200}));
    learned_.on_send(news.sent, !sharing_->turns.in_force(now).has_slack, log_, sent);
    log_.add_past(sent, news.sent);
  }
  for (const CallerNews& news : others) {
    if (news.refused_at != at_once) {
      learned_.on_refusal({std::min(news.refused_at, now), news.paused_until, senders(now), pace_so_far()}, log_, now);
    } else {
      paused_until_ = std::max(paused_until_, news.paused_until);
    }
  }
}

CallerReading Pacer::read(TimePoint now) const {
  CallerReading reading{.rate = rate(now), .share = is_shared(now) ? sharing_->turns.in_force(now).share() : 1};
  reading.next_turn_in = std::chrono::ceil<Duration>(std::max(forecast(0, now), now) - now);
  for (const Ledger& ledger : ledgers_) {
    if (ledger.binds()) reading.quotas.push_back(ledger.read(log_, now));
  }
  return reading;
}

}  // namespace retry_proxy
