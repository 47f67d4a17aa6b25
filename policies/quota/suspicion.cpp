#include "policies/quota/suspicion.hpp"

#include <algorithm>
#include <cmath>

namespace retry_proxy {
namespace {

// Strays of one in twenty seldom add up to this many in so many attempts.
constexpr double most_strays = 8;
constexpr double attempts_lately = 50;
constexpr int trusted_after_test = 3;
constexpr double harmless_run = 30;
constexpr int strays_to_be_usual = 2;
constexpr Duration stray_memory = std::chrono::minutes(10);

}  // namespace

bool Suspicion::confirms(TimePoint sent, TimePoint request, bool is_retry, const SendLog& log,
                         TimePoint now) {
  const double since = std::max(log.total() - total_, 0.0);
  // Retries count only beside a queue, where they are not just the few requests that are always refused.
  if (!is_retry || is_busy_) {
    lately_refused_ = lately_refused_ * std::exp(-since / attempts_lately) + 1;
    total_ = log.total();
  }
  if (lately_refused_ > most_strays) {
    strays_ = 0;
    trusted_ = trusted_after_test;
    test_ = at_once;
    return true;
  }
  if (sent < heard_) return false;

  if (sent == test_) {
    // A request's own retry shows nothing of the others.
    if (!is_retry || request != request_) ++failed_tests_;
  } else {
    if (test_ != at_once && lately_refused_ < most_strays / 2) note_stray(now);
    failed_tests_ = 0;
  }
  heard_ = now;
  request_ = request;
  const bool is_usual = is_used_to_strays(now);
  const bool has_failed_test = failed_tests_ >= (is_usual ? 3 : 1);
  const bool is_real = has_failed_test || trusted_ > 0;
  // A long run does no harm, whatever ended it. It also ends so near the limit that a test might pass.
  if (trusted_ > 0 && since < harmless_run) --trusted_;
  if (has_failed_test && !is_usual) trusted_ = trusted_after_test;
  test_ = is_real ? at_once : never;
  return is_real;
}

void Suspicion::note_stray(TimePoint now) {
  strays_ = now < last_stray_ + stray_memory ? std::min(strays_ + 1, strays_to_be_usual) : 1;
  last_stray_ = now;
  trusted_ = 0;
}

bool Suspicion::is_used_to_strays(TimePoint now) const {
  return strays_ >= strays_to_be_usual && now < last_stray_ + stray_memory;
}

}  // namespace retry_proxy
