#include "policies/quota/learned_rate.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstdio>

namespace retry_proxy {
namespace {
double KK(const char* n, double d) { const char* v = getenv(n); return v ? atof(v) : d; }

// A climb takes both this many attempts and this many of the waits that a refusal costs.
const double attempts_in_climb = KK("N", 40);
const double waits_in_climb = KK("T", 12);
const double gap0 = KK("G", 0.25), gg = KK("GG", 12), beyond = KK("B", 0.15), safe = KK("S", 1), trial = KK("TR", 0.6), HW = KK("HW", 0.7), MIX = KK("MIX", 0.3), HMIN = KK("HMIN", 3);
const bool trace = getenv("TRACE");
constexpr Seconds longest_guess{30};
constexpr Duration rate_memory = std::chrono::minutes(10);

double count_between(const SendLog& log, TimePoint from, TimePoint to) {
  return log.total_at(to) - log.total_at(later(from, -Seconds{1e-6}));
}

}  // namespace

void LearnedRate::on_refusal(const Refusal& refusal, const SendLog& log, TimePoint now) {
  if (refusal.hint_ends) shut_until_ = std::max(shut_until_, *refusal.hint_ends);
  if (refusal.sent <= reacted_at_) return;
  reacted_at_ = now;
  refusal_time_ = std::min<Seconds>(now - refusal.sent, Duration{250});
  const bool got_through = !is_waiting_ && refusal.sent > run_began_ && count_between(log, run_began_, refusal.sent) > 0.5;
  if (runs_ == 0 || got_through) end_run(refusal, log);
  is_waiting_ = true;
  if (!refusal.hint_ends) shut_until_ = std::max(shut_until_, later(now, guess_wait(refusal.senders, now)));
  if (trace) printf("  refused %.3f count %.1f got %d wait %.3f\n", Seconds(now.time_since_epoch()).count(), last_.count, got_through, Seconds(shut_until_ - now).count());
}

void LearnedRate::end_run(const Refusal& refusal, const SendLog& log) {
  const TimePoint began = std::min(log.first_from(run_began_), refusal.sent);
  const bool is_short = refusal.sent - began < horizon_ / 2;
  if (runs_++ < 2 || !is_short || !last_.is_short) trouble_began_ = refusal.sent;
  last_ = {began, refusal.sent, std::max(count_between(log, began, refusal.sent), 1.0),
           rate_ > 0 ? rate_ : refusal.pace, is_short, refusal.hint_ends.has_value()};
}

// Each guess that is too short costs a refusal, which a long run can better afford.
Seconds LearnedRate::guess_wait(double senders, TimePoint now) const {
  const Seconds so_far = now - trouble_began_;
  const double boldness = std::clamp(gg * senders / std::sqrt(last_.count), 0.5, 3.0);
  const Seconds first{std::min(senders * std::min(gap0, runs_ > 1 ? 1 / last_.pace : 2 / last_.count), 1.0)};
  const Seconds grown = so_far < Seconds{1} ? std::min(so_far * boldness, Seconds{quota_margin} - so_far) : so_far * boldness / 4;
  return std::min(std::max(first, grown), longest_guess);
}

void LearnedRate::on_send(double count, bool has_waited, const SendLog& log, TimePoint now) {
  if (is_waiting_ && now >= shut_until_) {
    begin_run(log, now);
    // The rest wait to see whether this one is refused.
    spacing_.restart(std::max(Seconds{1 / rate_}, refusal_time_ * 1.2), now);
    return;
  }
  if (rate_ == 0 || is_waiting_) return;
  spacing_.on_send(Seconds{1 / rate_}, now);
  if (!has_waited) {
    if (now > later(last_.refused, rate_memory + 20 * last_wait_)) rate_ = 0;
    return;
  }
  climb_ += count / std::max(attempts_in_climb, waits_in_climb * std::max(last_wait_, horizon_ * HMIN / waits_in_climb).count() * rate_);
  const double past = std::clamp(climb_ - 1, 0.0, 20.0);
  rate_ = low_ * std::pow(high_ / low_, std::min(climb_, 1.0)) * std::exp(beyond * past * (1 + past));
}

void LearnedRate::begin_run(const SendLog& log, TimePoint now) {
  last_wait_ = shut_until_ - last_.refused;
  horizon_ = std::max({Seconds{1}, last_wait_, horizon_ * 0.9});
  // A hint is rounded up, most often to a whole second.
  const TimePoint reopened = later(shut_until_, last_.has_hint && last_wait_ >= Seconds{1} ? Seconds{-HW} : Seconds{0});
  const auto rate_from = [&](TimePoint start) {
    start = std::min(log.first_from(start), last_.refused);
    return std::max(count_between(log, start, now), 1.0) / std::max<Seconds>(reopened - start, horizon_).count();
  };
  const double at_end = std::max(count_between(log, later(last_.refused, -horizon_), last_.refused), 1.0) / horizon_.count();
  low_ = rate_from(std::min(last_.began, later(reopened, -horizon_)));
  // A run that did not keep up its pace may have been idle before the burst that ended it.
  if (last_.count < last_.pace * Seconds(last_.refused - last_.began).count() / 2) {
    for (Seconds span = horizon_; later(last_.refused, -span) > last_.began; span *= 2)
      low_ = std::max(low_, rate_from(later(last_.refused, -span)));
  }
  high_ = std::max(std::min(at_end, last_.pace), low_);
  low_ = std::min(low_ * std::pow(high_ / low_, MIX), last_.pace) * safe;
  // A provider that allows no burst has refused the pace rather than the count, and one more run will tell.
  const double tried = last_.pace * (runs_ == 1 ? trial : 0.25);
  if ((runs_ == 1 || last_.count < 2) && last_.is_short && tried > 1.5 * low_) {
    low_ = tried;
    high_ = last_.pace;
  }
  if (trace) printf("run %.3f low %.2f high %.2f\n", Seconds(now.time_since_epoch()).count(), low_, high_);
  is_waiting_ = false;
  rate_ = low_;
  climb_ = 0;
  run_began_ = now;
}

TimePoint LearnedRate::turn(double ahead, TimePoint now) const {
  if (rate_ == 0 || is_waiting_) return shut_until_;
  const TimePoint next = std::max(shut_until_, spacing_.turn(Seconds{1 / rate_}, 1, 0, now));
  // The first runs are too little to turn anybody away by.
  if (ahead == 0 || runs_ < 3) return next;
  return later(std::max(next, now), Seconds{ahead / std::max(rate_, high_) / 2});
}

}  // namespace retry_proxy
