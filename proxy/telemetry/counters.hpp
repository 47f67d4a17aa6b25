#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "proxy/telemetry/waits.hpp"

// The counts behind the metrics and the status page. Each worker keeps its own for each route, and a reader
// adds them up, so that workers never contend with each other.
namespace retry_proxy {

// Counts by label. There are few labels and the common one comes first, so a list beats a map.
template <class Label>
class Tally {
 public:
  void add(Label label, std::uint64_t count = 1) {
    for (auto& entry : entries_) {
      if (entry.first == label) return void(entry.second += count);
    }
    entries_.emplace_back(label, count);
  }
  void operator+=(const Tally& other) {
    for (const auto& [label, count] : other) add(label, count);
  }
  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const auto& entry : entries_) sum += entry.second;
    return sum;
  }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<std::pair<Label, std::uint64_t>> entries_;
};

// Counts durations by their bucket, in seconds. The counts are not cumulative, and the last has no bound.
struct Histogram {
  static constexpr std::array upper_bounds{0.001, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                           0.5,   1.0,   2.5,  5.0,   10.0, 30.0, 60.0};

  void observe(std::chrono::duration<double> value) {
    ++counts[std::ranges::lower_bound(upper_bounds, value.count()) - upper_bounds.begin()];
    sum += value.count();
  }
  void operator+=(const Histogram& other) {
    std::ranges::transform(counts, other.counts, counts.begin(), std::plus{});
    sum += other.sum;
  }

  std::array<std::uint64_t, upper_bounds.size() + 1> counts{};
  double sum = 0;
};

// One route's counts. The labels are only viewed, so they must have static storage. A new count
// needs a row in the table in metrics.cpp, or it is neither added up nor shown.
struct RouteCounts {
  Tally<int> requests;
  Tally<std::string_view> attempts;
  Tally<std::string_view> retries;
  Tally<std::string_view> gave_up;
  Tally<std::string_view> fallbacks;
  Tally<std::string_view> fail_overs;
  Tally<std::string_view> stream_failures;
  Tally<std::string_view> egress_failures;
  Tally<std::string_view> grpc_calls;
  Tally<std::string_view> faults_injected;
  Tally<std::string_view> results;  // of the requests that the status page is told of; no metric
  // These three have no metric either.
  std::uint64_t won_by_hedge = 0;  // with no failure before
  std::uint64_t left_unanswered = 0;
  std::uint64_t failed_by_injection = 0;
  Waits waited;
  std::uint64_t recovered = 0;
  std::uint64_t hedges = 0;
  std::uint64_t resumes = 0;
  std::uint64_t fallbacks_skipped = 0;
  std::uint64_t credentials_dropped = 0;
  std::int64_t backing_off = 0;
  std::int64_t held = 0;
  Histogram duration;
  Histogram backoff;

  void add(const RouteCounts& other);
};

// One worker's counts for one route, on cache lines of their own. Only a scrape ever contends for the lock.
class alignas(64) RouteCounters {
 public:
  template <class Change>
  void update(Change change) {
    const std::lock_guard lock(mutex_);
    change(counts_);
  }

 private:
  std::mutex mutex_;
  RouteCounts counts_;
};

// Adds one to a gauge for as long as it lives.
class GaugeHold {
 public:
  using Gauge = std::int64_t RouteCounts::*;

  GaugeHold(RouteCounters& counters, Gauge gauge) : counters_(counters), gauge_(gauge) { move_by(1); }
  GaugeHold(const GaugeHold&) = delete;
  GaugeHold& operator=(const GaugeHold&) = delete;
  ~GaugeHold() { move_by(-1); }

 private:
  void move_by(int step) {
    counters_.update([&](RouteCounts& counts) { counts.*gauge_ += step; });
  }

  RouteCounters& counters_;
  Gauge gauge_;
};

}  // namespace retry_proxy
