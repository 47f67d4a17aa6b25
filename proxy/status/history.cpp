#include "proxy/status/history.hpp"

#include <numeric>

#include "proxy/status/result.hpp"

namespace retry_proxy::status {
namespace {

std::uint64_t size_of(const Histogram& times) {
  return std::accumulate(times.counts.begin(), times.counts.end(), std::uint64_t{0});
}

// As Prometheus does, this takes a bucket's times to be evenly spread.
double p95_of(const Histogram& times) {
  const double size = static_cast<double>(size_of(times));
  double rank = 0.95 * size;
  double lower = 0;
  for (std::size_t i = 0; i < Histogram::upper_bounds.size(); ++i) {
    const auto count = static_cast<double>(times.counts[i]);
    const double upper = Histogram::upper_bounds[i];
    if (count >= rank) return size == 1 ? times.sum : lower + (upper - lower) * rank / count;
    rank -= count;
    lower = upper;
  }
  return std::max(lower, times.sum / size);
}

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
  totals.counts[Count::recovered] = counts.recovered;
  totals.counts[Count::extra_attempts] = counts.retries.total() + counts.hedges;
  return totals;
}

Totals totals_of(const EndpointReading& endpoint) {
  Totals totals{.time = endpoint.counts.reply_time};
  totals.counts[Count::all] = endpoint.counts.attempts.total();
  totals.counts[Count::failed] = endpoint.counts.failures;
  totals.counts[Count::timed] = size_of(endpoint.counts.reply_time);
  totals.counts[Count::ejections] = endpoint.ejections;
  return totals;
}

Summary sum_up(std::span<const Slice> slices) {
  Summary summary;
  double time = 0;
  for (const Slice& slice : slices) {
    std::ranges::transform(summary.counts.values, slice.counts.values, summary.counts.values.begin(),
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
  std::ranges::transform(in_step.counts.values, slice.counts.values.begin(),
                         [](std::uint64_t count) { return static_cast<std::uint32_t>(count); });
  if (slice.counts[Count::timed] == 0) return;
  slice.mean = static_cast<float>(in_step.time.sum / slice.counts[Count::timed]);
  slice.p95 = static_cast<float>(p95_of(in_step.time));
}

Totals History::follow(Step step, const Totals& totals, bool ends_step) {
  const Totals in_step = growth(before_step_, totals);
  put(step, in_step);
  if (ends_step) before_step_ = totals;
  return in_step;
}

void History::forget_before(Step step) {
  slices_.erase(slices_.begin(), std::ranges::lower_bound(slices_, step, {}, &Slice::step));
  if (slices_.empty()) slices_ = std::vector<Slice>();
}

}  // namespace retry_proxy::status
