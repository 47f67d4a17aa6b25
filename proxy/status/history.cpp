#include "proxy/status/history.hpp"

#include <numeric>

#include "proxy/status/result.hpp"

namespace retry_proxy::status {
namespace {

// An endpoint that leaves and comes back within one step counts from zero again.
Totals growth(const Totals& before, const Totals& after) {
  if (!std::ranges::equal(before.counts.values, after.counts.values, std::less_equal{}) ||
      !std::ranges::equal(before.time.counts, after.time.counts, std::less_equal{}))
    return after;
  Totals grown;
  std::ranges::transform(after.counts.values, before.counts.values, grown.counts.values.begin(),
                         std::minus{});
  std::ranges::transform(after.time.counts, before.time.counts, grown.time.counts.begin(), std::minus{});
  grown.time.sum = std::max(0.0, after.time.sum - before.time.sum);
  return grown;
}

}  // namespace

std::uint64_t size_of(const Histogram& times) {
  return std::accumulate(times.counts.begin(), times.counts.end(), std::uint64_t{0});
}

double time_at_rank(const Histogram& times, double rank) {
  std::uint64_t remaining = size_of(times);
  double lower = 0;
  double most_below = 0;  // what the times in the buckets so far could add up to
  for (std::size_t i = 0; remaining > 0; ++i) {
    const auto count = static_cast<double>(times.counts[i]);
    remaining -= times.counts[i];
    // The top bucket's bound may be far above any real time, so it gets the least that its mean can be.
    if (remaining == 0) return std::max(lower, (times.sum - most_below) / count);
    const double upper = Histogram::upper_bounds.at(i);
    // As Prometheus does, this takes a bucket's times to be evenly spread.
    if (count >= rank) return lower + (upper - lower) * rank / count;
    rank -= count;
    most_below += upper * count;
    lower = upper;
  }
  return 0;
}

float value_at(std::vector<float>& values, std::size_t place) {
  std::nth_element(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(place), values.end());
  return values[place];
}

void Totals::operator+=(const Totals& other) {
  std::ranges::transform(counts.values, other.counts.values, counts.values.begin(), std::plus{});
  time += other.time;
}

Totals totals_of(const RouteCounts& counts) {
  Totals totals{.time = counts.duration};
  totals.counts[Count::all] = counts.requests.total();
  for (const auto& [result, count] : counts.results) {
    if (result == name_of(Result::failed)) totals.counts[Count::failed] = count;
    if (result == name_of(Result::held)) totals.counts[Count::held] = count;
    if (result == name_of(Result::fallback)) totals.counts[Count::fallbacks] = count;
  }
  totals.counts[Count::timed] = size_of(counts.duration);
  totals.counts[Count::left] = counts.left_unanswered;
  totals.counts[Count::saved] = counts.recovered + counts.won_by_hedge;
  totals.counts[Count::injected] = counts.failed_by_injection;
  totals.counts[Count::quota_wait_ms] = counts.waited.quota / Duration{1};
  totals.counts[Count::queue_wait_ms] = counts.waited.queue / Duration{1};
  totals.counts[Count::extra_attempts] = counts.retries.total() + counts.hedges;
  return totals;
}

Totals totals_of(const EndpointReading& endpoint) {
  Totals totals{.time = endpoint.counts.reply_time};
  totals.counts[Count::all] = endpoint.counts.attempts.total();
  totals.counts[Count::failed] = endpoint.counts.failures;
  totals.counts[Count::timed] = size_of(endpoint.counts.reply_time);
  totals.counts[Count::left] = endpoint.counts.unanswered;
  totals.counts[Count::ejections] = endpoint.ejections;
  return totals;
}

Summary sum_up(std::span<const Slice> slices) {
  Summary summary;
  double time = 0;
  for (const Slice& slice : slices) {
    std::ranges::transform(slice.counts.values, summary.counts.values, summary.counts.values.begin(),
                           std::plus{});
    time += static_cast<double>(slice.mean) * slice.counts[Count::timed];
  }
  if (const auto timed = summary.counts[Count::timed]) summary.mean = time / static_cast<double>(timed);
  return summary;
}

void History::put(Step step, const Totals& in_step) {
  if (in_step.is_blank()) return;
  if (slices_.empty() || slices_.back().step != step) slices_.push_back({.step = step});
  Slice& slice = slices_.back();
  for (std::size_t i = 0; i < slice.counts.values.size(); ++i)
    slice.counts.values[i] = static_cast<std::uint32_t>(in_step.counts.values[i]);
  if (slice.counts[Count::timed] == 0) return;
  slice.mean = static_cast<float>(in_step.time.sum / slice.counts[Count::timed]);
  slice.median = static_cast<float>(time_at_rank(in_step.time, 0.5 * slice.counts[Count::timed]));
  slice.p95 = static_cast<float>(time_at_rank(in_step.time, 0.95 * slice.counts[Count::timed]));
}

Totals History::follow(Step step, const Totals& totals, bool ends_step) {
  const Totals in_step = growth(before_step_, totals);
  put(step, in_step);
  if (ends_step) before_step_ = totals;
  return in_step;
}

void History::note_waiting(Step step, std::size_t waiting) {
  if (slices_.empty() || slices_.back().step != step) return;
  Slice& slice = slices_.back();
  const double replies = slice.counts[Count::timed];
  // By Little's law, replies of this length keep so many waiting.
  const double explained = replies * slice.mean / Seconds(step_length).count();
  if (static_cast<double>(waiting) > replies + 2 * explained) slice.median = 0;
}

void History::forget_before(Step step) {
  slices_.erase(slices_.begin(), std::ranges::lower_bound(slices_, step, {}, &Slice::step));
  if (slices_.empty()) slices_ = std::vector<Slice>();
}

}  // namespace retry_proxy::status
