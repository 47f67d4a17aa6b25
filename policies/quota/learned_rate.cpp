#include "policies/quota/learned_rate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace retry_proxy {
namespace {

// A climb ends in a refusal, so it is made long beside what that costs: an attempt, and a wait.
constexpr double attempts_in_climb = 40;
constexpr double waits_in_climb = 12;
constexpr double horizons_in_climb = 3;
// However fast the attempts go, a refusal must have time to come back.
constexpr Seconds shortest_climb{0.25};
// Past `high_`, the rate grows by this much in the first further climb, and ever faster after that.
constexpr double growth_beyond = 0.15;
// A run begins this far from the rate that is surely allowed to the one that surely is not.
constexpr double head_start = 0.3;
// A hint is rounded up to whole seconds, so about this much of it was not needed.
constexpr Seconds rounding_of_hint{0.7};
// Rounding swamps the measure of a run with fewer attempts than this.
constexpr double small_run = 6;
// Runs shorter than this are refused too often, so several in a row lower the rate.
constexpr double costly_run = 15;
constexpr Seconds longest_first_guess{0.25};
constexpr Seconds longest_guess{10};
// A rate that has kept nobody waiting for this long is forgotten.
constexpr Seconds rate_memory{10};
// After a wait this long, a run of this many is better sent at once than spread over the wait's length.
constexpr Seconds long_wait{2};
constexpr double long_run = 20;
constexpr double least_bold_pace = 30;

double count_between(const SendLog& log, TimePoint from, TimePoint to) {
  return log.total_at(to) - log.total_at(later(from, -std::chrono::microseconds(1)));
}

}  // namespace

void LearnedRate::on_refusal(const Refusal& refusal, const SendLog& log, TimePoint now) {
  if (refusal.hint_ends) shut_until_ = std::max(shut_until_, *refusal.hint_ends);
  if (refusal.sent <= reacted_at_) return;
  reacted_at_ = now;
  is_stated_ = refusal.is_stated;
  senders_ = refusal.senders;
  may_be_stray_ = refusal.may_be_stray;
  refusal_time_ = std::min<Seconds>(now - refusal.sent, longest_first_guess);
  const bool got_through =
      !is_waiting_ && refusal.sent > run_began_ && count_between(log, run_began_, refusal.sent) > 0.5;
  if (runs_ == 0 || got_through) end_run(refusal, log);
  is_waiting_ = true;
  was_guess_ = trial_ != Trial::none || (!got_through && !refusal.hint_ends);
  if (!refusal.hint_ends) shut_until_ = std::max(shut_until_, later(now, guess_wait(now)));
}

void LearnedRate::end_run(const Refusal& refusal, const SendLog& log) {
  const TimePoint began = std::min(log.first_from(run_began_), refusal.sent);
  const bool is_short = refusal.sent - began < horizon_ / 2;
  const double count = std::max(count_between(log, began, refusal.sent), 1.0);
  if (runs_ > 0 && !last_.has_hint) {
    const Seconds cycle = began - last_.began;
    const bool is_a_minute = cycle > Seconds{45} && cycle < Seconds{75};
    cycle_ = last_wait_ <= long_wait
                 ? Seconds{0}
                 : (is_a_minute ? Seconds{60 * quota_margin} : std::min(cycle * 0.8, last_wait_));
  }
  if (runs_ < 2 || !is_short || !last_.is_short) trouble_began_ = refusal.sent;
  small_runs_ = count < costly_run && runs_ > 0 ? small_runs_ + 1 : 0;
  if (small_runs_ == 1) small_runs_began_ = began;
  ++runs_;
  last_ = {began,
           refusal.sent,
           count,
           rate_ > 0 ? rate_ : refusal.pace,
           is_short,
           refusal.hint_ends.has_value(),
           trial_ != Trial::none};
}

// Each guess that is too short costs a refusal, which a long run can better afford.
Seconds LearnedRate::guess_wait(TimePoint now) const {
  const Seconds so_far = now - trouble_began_;
  const Seconds each = std::min(longest_first_guess, Seconds{runs_ > 1 ? 1 / last_.pace : 2 / last_.count});
  const Seconds first = std::min(each * senders_, Seconds{1});
  const double boldness = std::clamp(12 * senders_ / std::sqrt(last_.count), 0.5, 3.0);
  Seconds wait = std::clamp(so_far * (so_far < Seconds{1} ? boldness : 0.35), first, longest_guess);
  if (so_far >= Seconds{1}) wait = std::max(wait, Seconds{1});
  // It has been shut for this long before.
  if (const Seconds left = later(last_.began, cycle_) - now; cycle_ > 2 * long_wait && left > wait)
    return left;
  // A window is most likely to end one of the usual lengths after the run began, or else after it ended.
  for (const double usual : {1, 10, 60}) {
    for (const TimePoint from : {last_.began, trouble_began_}) {
      const Seconds left = later(from, Seconds{usual * quota_margin}) - now;
      if (left > first / 2) wait = std::min(wait, left);
    }
  }
  return wait;
}

bool LearnedRate::on_send(double count, bool has_waited, const SendLog& log, TimePoint now) {
  if (is_waiting_ && now >= shut_until_) {
    begin_run(log, now);
    // The rest wait to see whether this one is refused.
    spacing_.restart(std::max(Seconds{1 / rate_}, refusal_time_ * 1.2), now);
    return false;
  }
  // Another proxy has got through, so the provider was not shut for all of this wait.
  if (is_waiting_ && now > later(last_.refused, longest_first_guess)) last_.refused = trouble_began_ = now;
  if (rate_ == 0 || is_waiting_) return false;
  // The provider may allow no burst at all.
  spacing_.on_send(Seconds{1 / rate_}, now, Duration{1});
  if (has_waited) last_needed_ = now;
  const bool is_disproved =
      trial_ == Trial::of_limit &&
      count_between(log, std::max(run_began_, later(now, -horizon_)), now) > to_disprove_;
  if (is_disproved || now > later(last_needed_, std::max(rate_memory, 2 * horizon_))) {
    const bool was_in_doubt = trial_ == Trial::of_limit;
    *this = {};
    return was_in_doubt;
  }
  if (!has_waited) return false;
  climb_ += count / std::max(climb_length(), rate_ * shortest_climb.count());
  const double past = std::clamp(climb_ - 1, 0.0, 40.0);
  rate_ = low_ * std::pow(high_ / low_, std::min(climb_, 1.0)) *
          std::exp(growth_beyond * past * (1 + std::min(past, 3.0)));
  return false;
}

// In attempts. An estimate from few attempts, or with a wide range, must soon be left behind if it is too
// low.
double LearnedRate::climb_length() const {
  // A fleet hears of its attempts late, which makes a short run seem shorter.
  const double attempts =
      senders_ > 1 ? std::min(12 + 3 * last_.count, attempts_in_climb) : attempts_in_climb;
  if (high_ > 2 * low_ || last_.count < small_run) return attempts;
  return std::max(attempts,
                  std::max(waits_in_climb * last_wait_, horizons_in_climb * horizon_).count() * rate_);
}

void LearnedRate::begin_run(const SendLog& log, TimePoint now) {
  last_wait_ = std::max<Seconds>(shut_until_ - last_.refused, Duration{1});
  horizon_ = std::max({Seconds{1}, last_wait_, horizon_ * 0.9});
  const double last_count = std::max(count_between(log, later(last_.refused, -horizon_), last_.refused), 1.0);
  low_ = rate_of_last_run(log, now);
  high_ = std::max(std::min(last_count / horizon_.count(), last_.pace), low_);
  low_ = std::min(low_ * std::pow(high_ / low_, head_start), last_.pace);
  choose_trial(last_count);
  if (trial_ == Trial::none && small_runs_ > 1 && shut_until_ - small_runs_began_ >= horizon_) {
    const double together = std::max(count_between(log, small_runs_began_, now), 1.0);
    const double caution = std::pow(0.95, std::min(static_cast<double>(small_runs_ - 1), 4.0));
    low_ = std::min(low_, caution * together / Seconds(shut_until_ - small_runs_began_).count());
  }
  // So few attempts do not show that a higher pace would be refused.
  if (last_count < small_run)
    high_ = std::max(high_, is_crowded() ? std::sqrt(last_.pace * low_) : last_.pace);
  is_waiting_ = false;
  last_needed_ = now;
  rate_ = low_;
  climb_ = 0;
  run_began_ = now;
}

// `last_count` is what got through in the horizon before the refusal.
void LearnedRate::choose_trial(double last_count) {
  const double at_end = last_count / horizon_.count();
  const double slower = last_.pace * (runs_ > 1 ? 0.25 : (is_stated_ ? 0.9 : 0.6));
  const bool may_be_pace = last_count < 3 || (runs_ == 1 && last_wait_ < Seconds{1.5});
  const Trial before = std::exchange(trial_, Trial::none);
  if (before == Trial::of_limit && last_.count < small_run && last_wait_ < long_wait) {
    // The burst was cut too short to measure anything.
    low_ = std::max(low_, before_trial_);
    last_.pace = high_ = std::max(high_, low_);
  } else if (!is_crowded() && last_.is_short && may_be_pace && slower > 1.5 * low_) {
    trial_ = Trial::of_pace;
    low_ = slower;
    high_ = last_.pace;
  } else if (is_in_doubt(at_end)) {
    trial_ = Trial::of_limit;
    before_trial_ = low_;
    to_disprove_ = 1.5 * last_count + 2;
    low_ = high_ = std::max(4 * at_end, least_bold_pace);
  }
}

bool LearnedRate::is_in_doubt(double at_end) {
  if (senders_ > 1) return false;
  if (last_wait_ > long_wait && (last_.count >= long_run || runs_ == 1)) return true;
  // A limit is reached at much the same rate each time.
  if (runs_ > 1 || !last_.is_short)
    highest_end_ = std::max(highest_end_ * (last_.was_trial ? 0.6 : 0.98), at_end);
  if (may_be_stray_ && !last_.was_trial) return true;
  if (runs_ == 1) return !last_.is_short;
  return last_.has_hint && !last_.was_trial && at_end < 0.75 * highest_end_ &&
         highest_end_ * horizon_.count() >= small_run;
}

double LearnedRate::rate_of_last_run(const SendLog& log, TimePoint now) const {
  const bool is_rounded = last_.has_hint && last_wait_ >= Seconds{1};
  const TimePoint reopened = later(shut_until_, is_rounded ? -rounding_of_hint : Seconds{0});
  const auto rate_from = [&](TimePoint start) {
    start = std::min(log.first_from(start), last_.refused);
    return std::max(count_between(log, start, now), 1.0) /
           std::max<Seconds>(reopened - start, horizon_).count();
  };
  double rate = rate_from(std::min(last_.began, later(reopened, -horizon_)));
  // A run that did not keep up its pace may have been idle before the burst that ended it.
  if (last_.count < last_.pace * Seconds(last_.refused - last_.began).count() / 2) {
    for (Seconds span = horizon_; later(last_.refused, -span) > last_.began; span *= 2)
      rate = std::max(rate, rate_from(later(last_.refused, -span)));
  }
  return rate;
}

TimePoint LearnedRate::turn(double ahead, TimePoint now) const {
  if (rate_ == 0 || is_waiting_) return shut_until_;
  const TimePoint next = std::max(shut_until_, spacing_.turn(Seconds{1 / rate_}, 1, 0, now));
  // The first runs are too little to turn anybody away by, and the rate may yet double.
  if (ahead == 0 || runs_ < 3) return next;
  return later(std::max(next, now), Seconds{ahead / std::max(rate_, high_) / 2});
}

}  // namespace retry_proxy
