#include "policies/quota/learned_rate.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace retry_proxy {
namespace {
double K(const char* n, double d) { const char* v = getenv(n); return v ? atof(v) : d; }

// A climb takes both this many attempts and this many of the waits that a refusal costs.
const double attempts_in_climb = K("N", 25);
const double waits_in_climb = K("T", 5);
const double gap0 = K("G", 0.25), gg = K("GG", 6), cap0 = K("C", 1.2), cap1 = K("C1", 30), beyond = K("B", 0.15), safe = K("S", 0.97);
constexpr Seconds longest_guess{30};
constexpr Duration rate_memory = std::chrono::minutes(10);

}  // namespace

void LearnedRate::on_refusal(TimePoint sent, std::optional<TimePoint> hint_ends, double senders,
                             const SendLog& log, TimePoint now) {
  if (hint_ends) shut_until_ = std::max(shut_until_, *hint_ends);
  if (sent <= reacted_at_) return;
  reacted_at_ = now;
  is_waiting_ = true;
  refusal_time_ = std::min<Seconds>(now - sent, Duration{250});
  const double count = log.total_at(sent) - count_before_run_;
  const bool is_fruitless = count < 1 && has_been_refused();
  if (!is_fruitless) {
    ended_run_began_ = std::min(log.first_from(run_began_), sent);
    refused_at_ = sent;
    refused_rate_ = rate_;
    ended_run_count_ = std::max(count, 1.0);
  }
  if (hint_ends) return;
  // Each guess that is too short costs a refusal, which a long run can better afford.
  const Seconds so_far = now - refused_at_;
  const double boldness = std::clamp(gg * senders / std::sqrt(ended_run_count_), 0.5, 3.0);
  Seconds wait = so_far < Seconds{1} ? std::min(so_far * boldness, Seconds{1.02} - so_far) : so_far * boldness / 4;
  const Seconds first{rate_ > 0 ? std::min(senders / rate_, gap0 * senders) : std::min(gap0, 2 / ended_run_count_) * senders};
  wait = std::max({wait, std::min(first, Seconds{1}), is_fruitless ? Seconds{0} : std::min(last_wait_ / 4, Seconds{0})});
  shut_until_ = std::max(shut_until_, later(now, std::min(wait, longest_guess)));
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
    if (now > later(refused_at_, rate_memory + 20 * last_wait_)) rate_ = 0;
    return;
  }
  climb_ += count / std::max(attempts_in_climb, waits_in_climb * last_wait_.count() * rate_);
  const double past = std::clamp(climb_ - 1, 0.0, 20.0);
  rate_ = low_ * std::pow(high_ / low_, std::min(climb_, 1.0)) * std::exp(beyond * past * (1 + past));
}

void LearnedRate::begin_run(const SendLog& log, TimePoint now) {
  is_waiting_ = false;
  last_wait_ = std::max<Seconds>(now - refused_at_, Duration{1});
  const TimePoint reopened = std::max(shut_until_, later(refused_at_, Duration{1}));
  last_wait_ = reopened - refused_at_;
  const auto count_from = [&](TimePoint start) {
    return std::max(log.total() - log.total_at(later(start, -Seconds{1e-6})), 1.0);
  };
  const auto rate_from = [&](TimePoint start) { return count_from(start) / Seconds(reopened - start).count(); };
  TimePoint start = ended_run_began_;
  // A run that did not keep up its pace may have been idle before the burst that ended it.
  if (refused_rate_ == 0 || count_from(start) < refused_rate_ * Seconds(refused_at_ - start).count() / 2) {
    for (Seconds span = std::max(last_wait_, Seconds{1}); later(refused_at_, -span) > ended_run_began_; span *= 2) {
      const TimePoint other = std::min(log.first_from(later(refused_at_, -span)), refused_at_);
      if (rate_from(other) > rate_from(start)) start = other;
    }
  }
  const double count = count_from(start);
  low_ = rate_from(start);
  high_ = count / std::max<Seconds>(refused_at_ - start, Duration{1}).count();
  if (refused_rate_ > 0) high_ = std::min(high_, refused_rate_);
  high_ = std::clamp(high_, low_, low_ * std::max(cap0, 1 + cap1 / (count * count)));
  low_ *= safe;
  rate_ = low_;
  climb_ = 0;
  run_began_ = now;
  count_before_run_ = log.total();
}

TimePoint LearnedRate::turn(double ahead, TimePoint now) const {
  if (rate_ == 0 || is_waiting_) return shut_until_;
  const TimePoint next = std::max(shut_until_, spacing_.turn(Seconds{1 / rate_}, 1, 0, now));
  // One run is too little to turn anybody away by.
  if (ahead == 0 || refused_rate_ == 0) return next;
  return later(std::max(next, now), Seconds{ahead / std::max(rate_, high_) / 2});
}

}  // namespace retry_proxy
