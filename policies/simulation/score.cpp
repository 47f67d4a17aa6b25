#include "policies/simulation/score.hpp"

#include <algorithm>
#include <numeric>

namespace retry_proxy::simulation {
namespace {

void add(Score::Timeline& timeline, std::size_t index) {
  if (index >= timeline.size()) timeline.resize(index + 1);
  ++timeline[index];
}

std::uint64_t sum(const Score::Timeline& timeline) { return std::reduce(timeline.begin(), timeline.end()); }

double ratio(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

Duration percentile(std::vector<Duration> times, int percent) {
  if (times.empty()) return {};
  const auto found = times.begin() + (std::ssize(times) * percent - 1) / 100;
  std::ranges::nth_element(times, found);
  return *found;
}

}  // namespace

void Score::count_attempt(TimePoint now, bool is_retry) {
  ++attempt_count_;
  if (now >= TimePoint{longest_timeline}) return;
  const std::size_t index = now.time_since_epoch() / bucket;
  add(attempts_, index);
  if (is_retry) add(retries_, index);
}

void Score::count_success(int attempts, TimePoint start, TimePoint now) {
  count_request(attempts);
  ++successes_;
  time_to_successes_ += std::chrono::floor<Duration>(now - start);
  last_success_ =
      std::max(last_success_.value_or(Duration{0}), std::chrono::floor<Duration>(now - TimePoint{}));
}

void Score::count_failure(int attempts) { count_request(attempts); }

void Score::count_request(int attempts) {
  ++requests_;
  ++requests_by_attempts_[attempts];
}

double Score::success_rate() const { return ratio(successes_, requests_); }

double Score::peak_retry_share() const {
  return retries_.empty() ? 0 : ratio(std::ranges::max(retries_), sum(retries_));
}

double Score::mean_attempts() const { return ratio(attempt_count_, requests_); }

int Score::p99_attempts() const {
  std::uint64_t covered = 0;
  for (const auto& [attempts, requests] : requests_by_attempts_) {
    covered += requests;
    if (covered * 100 >= requests_ * 99) return attempts;
  }
  return 0;
}

std::optional<double> Score::mean_time_to_success_ms() const {
  if (successes_ == 0) return std::nullopt;
  return ratio(time_to_successes_.count(), successes_);
}

Duration Score::median_after_recovery() const { return percentile(after_recovery_, 50); }

Duration Score::p95_time_taken() const { return percentile(times_taken_, 95); }

}  // namespace retry_proxy::simulation
