#include "policies/retry/backoff.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

// Products are taken in floating point, where overflow gives infinity and the cap then applies.
namespace retry_proxy {
namespace {

Duration scaled(Duration duration, double factor) {
  if (duration == Duration{0}) return duration;  // zero times infinity is not a number
  return from_milliseconds(std::round(static_cast<double>(duration.count()) * factor));
}

double fibonacci(int n) {
  constexpr int past_every_cap = 70;  // fib(70) milliseconds is 6,000 years
  double current = 1;
  double next = 1;
  for (int i = 1; i < std::min(n, past_every_cap); ++i) current = std::exchange(next, current + next);
  return current;
}

Duration uncapped_wait(const Backoff& backoff, int attempt) {
  const Duration initial = backoff.initial_delay;
  switch (backoff.curve) {
    case Curve::fixed: return initial;
    case Curve::linear: return initial + scaled(backoff.increment.value_or(initial), attempt - 1);
    case Curve::exponential: return scaled(initial, std::pow(backoff.base, attempt - 1));
    case Curve::fibonacci: return scaled(initial, fibonacci(attempt));
    case Curve::custom: break;
  }
  return attempt <= std::ssize(backoff.delays) ? backoff.delays[attempt - 1] : backoff.max_delay;
}

}  // namespace

Duration curve_wait(const Backoff& backoff, int attempt) {
  return std::min(uncapped_wait(backoff, attempt), backoff.max_delay);
}

Duration backoff_wait(const Backoff& backoff, int attempt, Duration previous, const Draw& draw) {
  const Duration wait = curve_wait(backoff, attempt);
  switch (backoff.jitter) {
    case Jitter::none: break;
    case Jitter::proportional: {
      // Cutting the range rather than the draw keeps clients from piling up on the cap.
      const Duration reach = std::min(scaled(wait, backoff.jitter_factor / 2), wait);
      return draw(wait - reach, std::min(wait + reach, backoff.max_delay));
    }
    case Jitter::full: return draw(Duration{0}, wait);
    case Jitter::equal: return wait / 2 + draw(Duration{0}, wait / 2);
    case Jitter::decorrelated: {
      const Duration low = backoff.initial_delay;
      return std::min(draw(low, std::max(low, 3 * previous)), backoff.max_delay);
    }
  }
  return wait;
}

Duration hinted_wait(const RetryPolicy& policy, Duration hint, const Draw& draw) {
  const Duration cap = policy.backoff.max_delay;
  if (hint >= cap) return cap;
  return draw(hint, std::min(hint + scaled(hint, policy.retry_after.spread), cap));
}

}  // namespace retry_proxy
