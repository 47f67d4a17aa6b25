#include "policies/simulation/limiter.hpp"

#include <algorithm>
#include <cmath>

namespace retry_proxy::simulation {

Limiter::Limiter(LimiterKind kind, double limit, Seconds period, Seconds phase)
    : kind_(kind), limit_(limit), period_(period), window_ends_(later({}, -phase)) {}

void Limiter::renew(TimePoint now) {
  if (kind_ == LimiterKind::sliding_window) {
    for (; !expiries_.empty() && expiries_.front().first <= now; expiries_.pop_front())
      used_ -= expiries_.front().second;
  } else if (kind_ == LimiterKind::bucket || kind_ == LimiterKind::no_burst) {
    used_ = std::max(used_ - refill_rate() * Seconds(now - renewed_at_).count(), 0.0);
  } else if (now >= window_ends_) {
    used_ = 0;
    if (kind_ == LimiterKind::anchored_window) window_ends_ = now;
    // A policy can wait for years.
    constexpr int many_windows = 1'000;
    if (const double missed = (now - window_ends_) / period_; missed > many_windows)
      window_ends_ = later(window_ends_, std::floor(missed) * period_);
    while (window_ends_ <= now) window_ends_ = later(window_ends_, period_);
  }
  renewed_at_ = now;
}

Seconds Limiter::wait_for(double cost, TimePoint now) {
  renew(now);
  double excess = kind_ == LimiterKind::no_burst ? used_ : used_ + cost - limit_;
  if (excess <= 1e-6) return Seconds{0};
  if (kind_ == LimiterKind::bucket || kind_ == LimiterKind::no_burst) return Seconds{excess / refill_rate()};
  for (const auto& [expires, freed] : expiries_) {
    excess -= freed;
    if (excess <= 0) return expires - now;
  }
  return window_ends_ - now;
}

void Limiter::take(double cost, TimePoint now) {
  used_ += cost;
  if (kind_ == LimiterKind::sliding_window) expiries_.emplace_back(later(now, period_), cost);
}

Limiter::State Limiter::state(TimePoint now) {
  renew(now);
  if (kind_ == LimiterKind::bucket || kind_ == LimiterKind::no_burst)
    return {limit_ - used_, Seconds{used_ / refill_rate()}};
  if (kind_ != LimiterKind::sliding_window) return {limit_ - used_, window_ends_ - now};
  return {limit_ - used_, expiries_.empty() ? Seconds{0} : Seconds(expiries_.front().first - now)};
}

}  // namespace retry_proxy::simulation
