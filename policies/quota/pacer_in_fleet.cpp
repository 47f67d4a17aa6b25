#include <algorithm>
#include <cmath>

#include "policies/quota/pacer.hpp"

// What a Pacer does while other proxies send for the same caller. Their attempts and refusals reach its log
// and its learned rate a round late, so it judges the quota as a whole, and takes only its own turns of it.
namespace retry_proxy {
namespace {

constexpr double most_senders = 64;
// A quota with a period this long is worth using up ahead of its pace, even by a busy fleet.
constexpr Seconds long_period{2};

}  // namespace

double Pacer::senders(TimePoint now) const {
  return is_shared(now) ? 1 / std::max(sharing_->turns.in_force(now).share(), 1 / most_senders) : 1;
}

// Members whose rates differ fall out of step, so without the store they keep to the last that they agreed
// on, unless it proves far out.
std::optional<double> Pacer::in_step(std::optional<double> learned) const {
  const double agreed = sharing_->turns.in_force(never).last_agreed;
  return learned && *learned > agreed / 2 && *learned < agreed * 2 ? agreed : learned;
}

// A fleet that has a pace keeps to it until a longer quota begins to run out. Otherwise it would crawl at the
// average of a day's quota, with nearly all of that left.
std::optional<double> Pacer::shared_rate(TimePoint now) const {
  const std::optional<double> steady = steady_rate();
  Seconds shortest = steady ? Seconds{0} : longest_duration;
  accounts_.for_each([&](const Ledger& ledger) { shortest = std::min(shortest, ledger.period()); });
  const auto is_longer = [&](const Ledger& ledger) {
    return ledger.period() > std::max(2 * shortest, long_period);
  };
  double pace = steady.value_or(HUGE_VAL);
  accounts_.for_each([&](const Ledger& ledger) {
    if (!is_longer(ledger) && !(steady && ledger.is_mostly_left(log_)))
      pace = std::min(pace, ledger.rate(true));
  });
  double least = pace;
  accounts_.for_each([&](const Ledger& ledger) {
    const bool lasts = ledger.is_mostly_left(log_) || ledger.spare(log_) > pace * long_period.count();
    if (is_longer(ledger) && !lasts) least = std::min(least, ledger.rate(true));
  });
  return least != HUGE_VAL ? least : sharing_->turns.in_force(now).rate;
}

TimePoint Pacer::shared_turn(TimePoint now) const {
  const std::optional<double> known = rate(now);
  if (!known) return opening_turn(now);
  return std::max(std::min(out_of_turn(*known, now), sharing_->turns.turn(*known, now)), stated_room(1));
}

// When a window of the stated rate has room for so many more, by all the attempts that have been heard of.
TimePoint Pacer::stated_room(double count) const {
  if (!settings_.rate) return at_once;
  const double most = std::ceil(settings_.rate->count) + settings_.burst - 1;
  return count > most ? never : later(log_.time_of(log_.total() + count - most), settings_.rate->per);
}

TimePoint Pacer::shared_forecast(double ahead, TimePoint now) const {
  const Allotment& allotment = sharing_->turns.in_force(now);
  // Its share will grow to a fair one, if there is a store to say so.
  const double fair = allotment.is_blind ? 0 : 1 / static_cast<double>(allotment.rivals + 1);
  const double before = ahead / std::max(allotment.share(), fair);
  TimePoint turn = std::max(stated_turn(before, now), shut_until());
  if (ahead > 0)
    accounts_.for_each([&](const Ledger& ledger) { turn = std::max(turn, ledger.turn(log_, before, now)); });
  return turn;
}

// Waiting for its own turn would slow a proxy down even when the fleet uses little of the quota.
TimePoint Pacer::out_of_turn(double rate, TimePoint now) const {
  const Allotment& allotment = sharing_->turns.in_force(now);
  const auto members = static_cast<double>(allotment.members);
  const double owed = sharing_->turns.owed(rate, now);
  // A proxy with a queue, or just out of a pause, keeps to its turns, or it would never fall into step.
  const bool has_slack = allotment.has_slack && now > later(std::max(sharing_->last_waited, shut_until()),
                                                            Seconds{2 * members / rate});
  const bool may_borrow = has_slack && owed == 0;
  const std::optional<double> steady = steady_rate();
  const double burst = settings_.burst;
  const bool is_tightest = steady && *steady < 2 * rate;
  if (!steady && !accounts_.binds()) return may_borrow ? at_once : never;
  bool may = !is_tightest || (has_slack && owed <= (burst - 1) / members);
  accounts_.for_each([&](const Ledger& ledger) {
    const double spare = ledger.spare(log_);
    const bool has_plenty = spare >= 2 * members && (has_slack || ledger.period() > long_period);
    may = may && (has_plenty || (may_borrow && spare >= 1));
  });
  if (!may) return never;
  if (!steady) return at_once;

  // All members may do it at once, so there must be room for all. If there never is, only the first may.
  const bool fits_all = members <= (settings_.rate ? settings_.rate->count + burst - 1 : *steady);
  if (!fits_all && allotment.rank > 0) return never;
  const TimePoint turn = std::max(stated_turn(0, now), fits_all ? stated_room(members) : at_once);
  if (is_tightest) return turn <= now ? at_once : never;
  return std::max(turn, sharing_->own_part.turn(Seconds{members / *steady}, burst / members + 1, 0, now));
}

void Pacer::note_shared_send(bool has_waited, TimePoint now) {
  CallerNews& news = sharing_->news;
  ++news.sent;
  news.sent_at = news.sent <= 1 ? now : later(news.sent_at, Seconds(now - news.sent_at) / news.sent);
  if (!is_shared(now)) return;
  const Allotment& allotment = sharing_->turns.in_force(now);
  sharing_->turns.on_send(rate(now), std::max(accounts_.longest_period(), long_period), now);
  if (has_waited) sharing_->last_waited = now;
  if (const auto steady = steady_rate())
    sharing_->own_part.on_send(Seconds{static_cast<double>(allotment.members) / *steady}, now);
  if (!allotment.is_blind) return;
  // The others are taken to be using their parts too.
  learned_.on_send(senders(now) - 1, has_waited, log_, now);
  log_.add_past(now, senders(now) - 1);
}

void Pacer::allot(const std::optional<Allotment>& allotment, TimePoint now) {
  if (!allotment) return sharing_.reset();
  if (!sharing_) sharing_ = std::make_unique<Sharing>();
  if (allotment->is_sole && is_shared(now)) opening_ = {};
  // What it sent while the store was away is too old to be news.
  if (sharing_->turns.in_force(now).is_blind) sharing_->news.sent = 0;
  sharing_->turns.allot(*allotment, now);
}

bool Pacer::has_news(TimePoint since, TimePoint now) const {
  return sharing_ &&
         (last_sent_ > since || sharing_->news.paused_until > now || sharing_->news.refused_at != at_once);
}

CallerNews Pacer::tell(Seconds round, TimePoint now) {
  if (!sharing_) return {};
  CallerNews& news = sharing_->news;
  CallerNews told = news;
  // A refusal may come in the round after its attempt, and is then taken off the next.
  told.sent = std::max(news.sent, 0.0);
  news.sent -= told.sent;
  told.recent_rate = news.recent_rate += (told.sent / round.count() - news.recent_rate) / 4;
  told.rate = steady_rate() || accounts_.binds() ? rate(now).value_or(0) : 0;
  news.refused_at = at_once;
  return told;
}

void Pacer::hear(std::span<const CallerNews> others, Seconds round, TimePoint now) {
  for (const CallerNews& news : others) {
    if (news.sent <= 0) continue;
    const TimePoint sent = std::min(news.sent_at, now);
    // They were spread over a round, and must not count as a burst at its end.
    if (settings_.rate)
      stated_.on_send(stated_interval() * news.sent / quota_margin, std::min(sent, later(now, -round)));
    if (is_feeling_its_way()) opened_with_ += news.sent;
    learned_.on_send(news.sent, !sharing_->turns.in_force(now).has_slack, log_, sent);
    log_.add_past(sent, news.sent);
  }
  for (const CallerNews& news : others) {
    if (news.sent > 0 || news.paused_until > std::max(later(shut_until(), round), now)) last_heard_ = now;
    if (news.refused_at != at_once) {
      const TimePoint refused = std::min(news.refused_at, now);
      // A member that has been served since its refusal posts no pause, and no wait can be measured to that.
      learn_from_refusal(refused, std::max(news.paused_until, refused), now);
    } else {
      paused_until_ = std::max(paused_until_, news.paused_until);
    }
  }
}

}  // namespace retry_proxy
