#include "policies/quota/pacer.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

constexpr Duration least_history = std::chrono::minutes(2);
// With no limit known, the gap after the nth attempt is this over n + 3. That doubles the pace every 100 ms,
// so a refusal is back before many more have left.
constexpr Seconds opening_gap{0.14};
// A queue with less room than this would refuse requests that the provider may well allow.
constexpr Duration wait_for_opening{2'000};
constexpr std::size_t queue_for_opening = 1'000;
constexpr Seconds delayed_burst{0.02};
constexpr Duration between_long_shots{1'000};
// A fleet's first refusals come before its members have agreed on the rate that the headers give.
constexpr Seconds time_to_agree{1.5};

}  // namespace

void Pacer::on_rate_change(const std::optional<Rate>& before, TimePoint now) {
  stated_.rescale(before && settings_.rate ? before->a_second() / settings_.rate->a_second() : 0, now);
}

TimePoint Pacer::turn(TimePoint now) const {
  if (static_cast<double>(delayed_) >= settings_.burst &&
      static_cast<double>(delayed_) >= rate(now).value_or(HUGE_VAL) * delayed_burst.count())
    return never;
  if (is_shared(now)) return std::max(shared_turn(now), std::min(shut_until(), long_shot_at()));
  if (suspicion_.wants_test(now) && shut_until() <= now) return stated_turn(0, now);
  return std::max(stated_turn(0, now), std::min(learned_turn(0, now), long_shot_at()));
}

TimePoint Pacer::forecast(std::size_t ahead, TimePoint now) const {
  const auto count = static_cast<double>(ahead);
  if (ahead == 0 && long_shot_at() <= now) return stated_turn(0, now);
  return std::max(stated_turn(count, now),
                  is_shared(now) ? shared_forecast(count, now) : learned_turn(count, now));
}

TimePoint Pacer::stated_turn(double ahead, TimePoint now) const {
  return settings_.rate ? stated_.turn(stated_interval(), settings_.burst, ahead, now) : at_once;
}

TimePoint Pacer::learned_turn(double ahead, TimePoint now) const {
  TimePoint turn = std::max({paused_until_, learned_.turn(ahead, now), opening_turn(now)});
  accounts_.for_each([&](const Ledger& ledger) { turn = std::max(turn, ledger.turn(log_, ahead, now)); });
  return turn;
}

TimePoint Pacer::opening_turn(TimePoint now) const {
  return is_feeling_its_way() ? opening_.turn(opening_interval(), 1, 0, now) : at_once;
}

Seconds Pacer::opening_interval() const { return opening_gap / (opened_with_ + 3); }

bool Pacer::is_feeling_its_way() const {
  return !settings_.rate && !accounts_.binds() && !learned_.binds() &&
         settings_.max_wait >= wait_for_opening && settings_.max_queued >= queue_for_opening;
}

TimePoint Pacer::shut_until() const {
  TimePoint until = std::max(paused_until_, learned_.shut_until());
  accounts_.for_each([&](const Ledger& ledger) {
    if (ledger.is_low()) until = std::max(until, ledger.spent_until(log_));
  });
  return until;
}

TimePoint Pacer::long_shot_at() const {
  return std::max(last_sent_, last_heard_) + std::max(settings_.max_wait, between_long_shots);
}

std::optional<double> Pacer::steady_rate() const {
  const std::optional<double> learned = sharing_ ? in_step(learned_.rate()) : learned_.rate();
  return settings_.rate ? std::min(1 / stated_interval().count(), learned.value_or(HUGE_VAL)) : learned;
}

std::optional<double> Pacer::rate(TimePoint now) const {
  if (is_shared(now)) return shared_rate(now);
  std::optional<double> least = steady_rate();
  accounts_.for_each(
      [&](const Ledger& ledger) { least = std::min(least.value_or(HUGE_VAL), ledger.rate(false)); });
  return least;
}

void Pacer::on_send(bool has_waited, TimePoint now) {
  // Each thread reads the clock for itself, so one may seem to be behind another.
  now = std::max(now, last_sent_);
  if (long_shot_at() <= now &&
      (is_shared(now) ? shut_until() : learned_turn(0, now)) > now + between_long_shots)
    long_shot_ = now;
  last_sent_ = now;
  if (settings_.rate) stated_.on_send(stated_interval(), now);
  opened_with_ = is_feeling_its_way() ? opened_with_ + 1 : 0;
  if (opened_with_ > 0) opening_.on_send(opening_interval() * senders(now), now);
  if (learned_.on_send(1, has_waited, log_, now)) suspicion_.note_stray(now);
  suspicion_.on_send(has_waited, now);
  accounts_.on_send(now);
  log_.add(now);
  if (log_.is_long())
    log_.forget_before(later(now, -std::max<Seconds>(2 * accounts_.longest_period(), least_history)));
  if (sharing_) note_shared_send(has_waited, now);
}

void Pacer::on_release(TimePoint now) {
  if (delayed_ > 0) --delayed_;
  if (settings_.rate && settings_.burst == 1) stated_.push_back(stated_interval(), now);
}

bool Pacer::on_answer(TimePoint sent, const QuotaAnswer& answer, TimePoint now) {
  using Kind = QuotaAnswer::Kind;
  now = std::max(now, sent);
  const bool is_refusal = answer.kind == Kind::refused;
  const bool is_uncounted = is_refusal || answer.kind == Kind::unsent || answer.kind == Kind::undeliverable;
  log_.on_answer(sent, is_uncounted);
  if (sharing_ && is_uncounted) --sharing_->news.sent;
  // An outage must not build a queue out of attempts that reached nobody.
  if (answer.kind == Kind::undeliverable && sent == last_sent_ && settings_.rate)
    stated_.take_back(stated_interval());
  if (!is_refusal && answer.kind != Kind::served) return false;

  const Verdict verdict{sent, is_refusal, sent == long_shot_, senders(now)};
  if (verdict.was_long_shot && !is_refusal) {
    paused_until_ = at_once;
    learned_ = {};
    if (sharing_) sharing_->news.paused_until = at_once;
  }
  if (!is_refusal && accounts_.can_do_without_report(log_, now)) return false;
  const bool is_low = accounts_.on_answer(answer.reports != nullptr ? (*answer.reports)() : QuotaReports{},
                                          verdict, log_, now);
  return is_refusal && on_refusal(sent, answer, is_low, now);
}

bool Pacer::on_refusal(TimePoint sent, const QuotaAnswer& answer, bool is_low, TimePoint now) {
  // The accounts allow for other programs, but in a fleet they cannot.
  const bool is_explained =
      is_low && (!is_shared(now) || now < later(accounts_.first_report(), time_to_agree));
  const bool is_overtaken = answer.earlier_failures < (suspicion_.is_busy() ? 4 : 2) &&
                            log_.total() - log_.total_at(answer.request_arrived) >= 2;
  const bool has_hint = answer.hint > Duration{0};
  // A test would defy a hint, and in a fleet each member would make its own.
  const bool is_taken_on_trust =
      !suspicion_.is_used_to_strays(now) && (has_hint || (is_shared(now) && (is_low || !accounts_.binds())));
  if (is_explained) {
    paused_until_ = std::max(paused_until_, now + answer.hint);
  } else if (is_taken_on_trust || learned_.expects_refusal(sent) ||
             suspicion_.confirms(sent, answer.request_arrived, answer.earlier_failures > 0, log_, now)) {
    learn_from_refusal(sent, has_hint ? std::optional(now + answer.hint) : std::nullopt, now);
  } else {
    return is_overtaken;
  }
  if (sharing_) sharing_->news.paused_until = shut_until();
  if (sharing_ && !is_explained) sharing_->news.refused_at = sent;

  return is_overtaken || (learned_.has_guessed_wrong() && log_.total() >= 1 &&
                          now < answer.request_arrived + settings_.max_wait);
}

void Pacer::learn_from_refusal(TimePoint sent, std::optional<TimePoint> hint_ends, TimePoint now) {
  const auto pace_over = [&](Seconds span) {
    return (log_.total() + 1 - log_.total_at(later(sent, -span))) / span.count();
  };
  double pace = is_feeling_its_way() ? 1 / opening_interval().count()
                                     : std::max(pace_over(Seconds{0.1}), pace_over(Seconds{1}));
  if (settings_.rate && settings_.burst == 1) pace = 1 / stated_interval().count();
  learned_.on_refusal(
      {sent, hint_ends, senders(now), pace, settings_.rate.has_value(), suspicion_.is_used_to_strays(now)},
      log_, now);
}

CallerReading Pacer::read(TimePoint now) const {
  CallerReading reading{.rate = rate(now)};
  if (is_shared(now)) reading.share = sharing_->turns.in_force(now).share();
  reading.next_turn_in = std::chrono::ceil<Duration>(std::max(forecast(0, now), now) - now);
  accounts_.for_each([&](const Ledger& ledger) { reading.quotas.push_back(ledger.read(log_, now)); });
  return reading;
}

}  // namespace retry_proxy
