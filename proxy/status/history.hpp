#pragma once

#include <span>

#include "proxy/telemetry/readings.hpp"

// The last ten minutes of one route, one endpoint or the process, in steps of five seconds.
namespace retry_proxy::status {

// Steps are numbered from the start of the process.
using Step = std::int32_t;
inline constexpr Duration step_length{5'000};
inline constexpr Step steps_kept = 120;
inline constexpr Duration time_kept = steps_kept * step_length;

constexpr Step step_at(Duration uptime) { return static_cast<Step>(uptime / step_length); }

// What is counted. An endpoint has only the first five.
enum class Count : std::uint8_t {
  all,  // a route's requests, or an endpoint's attempts
  failed,
  timed,
  left,  // with no answer
  ejections,
  saved = ejections,  // by a retry or a hedge; a route has no ejections, and slices are many
  held,
  fallbacks,
  extra_attempts,
  // A slice does not keep these.
  injected,
  quota_wait_ms,
  queue_wait_ms,
};

template <class Number, Count Last = Count::queue_wait_ms>
struct Counts {
  Number& operator[](Count count) { return values[static_cast<std::size_t>(count)]; }
  Number operator[](Count count) const { return values[static_cast<std::size_t>(count)]; }

  std::array<Number, static_cast<std::size_t>(Last) + 1> values{};
};

// What the counters say: since the start, or as a difference between two readings.
struct Totals {
  void operator+=(const Totals& other);
  bool is_blank() const { return counts.values == Counts<std::uint64_t>{}.values; }

  Counts<std::uint64_t> counts;
  Histogram time;
};

Totals totals_of(const RouteCounts& counts);
Totals totals_of(const EndpointReading& endpoint);

std::uint64_t size_of(const Histogram& times);
// Estimates the time that so many of them are within, in seconds. It is never above the longest.
double time_at_rank(const Histogram& times, double rank);
// What would stand at that place if they were sorted.
float value_at(std::vector<float>& values, std::size_t place);

// One step in which something happened. Its times are in seconds.
struct Slice {
  Step step = 0;
  Counts<std::uint32_t, Count::extra_attempts> counts;
  float mean = 0;
  // These two are estimated from the histogram's buckets.
  float median = 0;  // or zero if it is unknown
  float p95 = 0;
};

struct Summary {
  Counts<std::uint64_t> counts;
  std::optional<double> mean;
};

Summary sum_up(std::span<const Slice> slices);

// Keeps a slice for each step with any traffic, so 6 KiB at most, and nothing once ten minutes were idle.
class History {
 public:
  // Says what has happened in the latest step so far, in place of what was said of it before.
  void put(Step step, const Totals& in_step);
  // Does the same from the counters' totals, and returns what it put. The next step begins with the totals
  // that end this one.
  Totals follow(Step step, const Totals& totals, bool ends_step);
  // Quick replies come first, so a step has no median if it ends with more waiting than its replies explain.
  void note_waiting(Step step, std::size_t waiting);
  void forget_before(Step step);

  // Oldest first.
  std::span<const Slice> slices() const { return slices_; }

 private:
  Totals before_step_;
  std::vector<Slice> slices_;
};

}  // namespace retry_proxy::status
