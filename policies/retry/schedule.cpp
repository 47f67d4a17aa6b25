#include "policies/retry/schedule.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

constexpr Outcome failure{.failed = true, .retryable = true};
// Totals stop here, far past longest_duration, and leave room to add to them.
constexpr Duration endless = Duration::max() / 2;

Duration times(Duration wait, std::int64_t count) {
  return count > 0 && wait > endless / count ? endless : wait * count;
}

// Estimates the waits that are too many to list. Only a custom curve can fall, so with any other each lies
// between the last listed wait and the wait before the final attempt.
void add_unlisted(Schedule& schedule, const RetryPolicy& policy, std::optional<Duration> time_left) {
  const Backoff& backoff = policy.backoff;
  const bool may_fall = std::ssize(backoff.delays) >= schedule.most_attempts;
  const Duration shortest = may_fall ? Duration{0} : schedule.waits.back().min;
  const Duration longest =
      may_fall ? backoff.max_delay : backoff_wait(backoff, policy.attempts - 1, backoff.max_delay, highest);
  std::int64_t count = policy.attempts - schedule.most_attempts;
  if (time_left && shortest > Duration{0}) count = std::min(count, *time_left / shortest);
  schedule.most_attempts += static_cast<int>(count);
  schedule.max_total_wait += times(longest, count);
}

}  // namespace

Schedule schedule_of(const RetryPolicy& policy, Timeout total_timeout) {
  const bool timeout_is_tighter =
      total_timeout && (!policy.retry_budget || total_timeout < policy.retry_budget);
  const Timeout limit = timeout_is_tighter ? total_timeout : policy.retry_budget;
  const Duration room = limit.value_or(endless);
  // Any wait may be at its longest after short ones, so the slow run is free of the limits.
  RetryPolicy unlimited = policy;
  unlimited.retry_budget.reset();
  RetryRun quick(policy, true, expiry(TimePoint{}, total_timeout));
  RetryRun slow(unlimited, true);

  Schedule schedule;
  Duration least_waited{0};
  while (true) {
    const Decision shortest = quick.after_failure(failure, {.now = TimePoint{least_waited}}, lowest);
    if (shortest.stop) {
      schedule.stop = *shortest.stop;
      break;
    }
    if (schedule.waits.size() == Schedule::most_listed) {
      add_unlisted(schedule, policy, limit ? Timeout(room - least_waited) : std::nullopt);
      if (schedule.most_attempts < policy.attempts) {
        schedule.stop = timeout_is_tighter ? Stop::deadline : Stop::retry_budget;
      }
      break;
    }
    const Duration longest = slow.after_failure(failure, {}, highest).wait;
    schedule.waits.push_back({shortest.wait, limit ? std::min(longest, room - least_waited) : longest});
    schedule.max_total_wait += schedule.waits.back().max;
    ++schedule.most_attempts;
    least_waited = std::min(least_waited + shortest.wait, longest_duration);
  }
  schedule.max_total_wait = std::min(schedule.max_total_wait, room);
  schedule.max_total_hinted_wait = policy.retry_after.enabled
                                       ? std::min(times(policy.backoff.max_delay, policy.attempts - 1), room)
                                       : schedule.max_total_wait;
  return schedule;
}

}  // namespace retry_proxy
