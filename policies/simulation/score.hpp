#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "policies/stop.hpp"
#include "policies/time.hpp"

namespace retry_proxy::simulation {

// Told how many requests have ended, each time one does. May be empty.
using Progress = std::function<void(std::uint64_t ended)>;

// Bounds the time and the memory of one play.
struct Allowance {
  std::uint64_t attempts = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t steps = std::numeric_limits<std::uint64_t>::max();
};

// How one policy fared in one scenario.
class Score {
 public:
  static constexpr Duration bucket{10};
  // Counts by bucket of time, up to the last that is not empty. A policy can wait for years, so it has an
  // end.
  using Timeline = std::vector<std::uint64_t>;
  static constexpr Duration longest_timeline = std::chrono::hours(24);

  void count_attempt(TimePoint now, bool is_retry);
  void count_success(int attempts, TimePoint start, TimePoint now);
  void count_failure(int attempts);
  // One of these two follows, for a failure whose cause is known.
  void count_stop(Stop stop) { ++stops_[stop]; }
  void count_handover() { ++handovers_; }
  // A step is one thing that the simulator had to carry out.
  void count_step() { ++steps_; }
  // Notes whether the play has passed its allowance, and so must leave some requests unplayed.
  bool cut_short_at(const Allowance& allowance) {
    is_cut_short_ = attempt_count_ > allowance.attempts || steps_ > allowance.steps;
    return is_cut_short_;
  }
  // Also for a request that arrived once the upstream was back. One that failed took `longest_duration`.
  void count_after_recovery(Duration took) { after_recovery_.push_back(took); }
  // For every request, however it ended.
  void count_time_taken(Duration took) { times_taken_.push_back(took); }

  std::uint64_t requests() const { return requests_; }
  std::uint64_t losses() const { return requests_ - successes_; }
  // The losses, by what became of them.
  const std::map<Stop, std::uint64_t>& stops() const { return stops_; }
  std::uint64_t handovers() const { return handovers_; }
  std::uint64_t attempt_count() const { return attempt_count_; }
  std::uint64_t steps() const { return steps_; }
  bool is_cut_short() const { return is_cut_short_; }
  double success_rate() const;
  // The fullest bucket's share of all retries.
  double peak_retry_share() const;
  double mean_attempts() const;
  int p99_attempts() const;
  // Both are absent if nothing succeeded.
  std::optional<double> mean_time_to_success_ms() const;
  std::optional<Duration> last_success() const { return last_success_; }
  // Zero if no request arrived after recovery.
  Duration median_after_recovery() const;
  // Zero if no time was counted.
  Duration p95_time_taken() const;

  const Timeline& attempts() const { return attempts_; }
  const Timeline& retries() const { return retries_; }

 private:
  void count_request(int attempts);

  Timeline attempts_;
  Timeline retries_;
  std::map<int, std::uint64_t> requests_by_attempts_;
  std::vector<Duration> after_recovery_;
  std::vector<Duration> times_taken_;
  std::map<Stop, std::uint64_t> stops_;
  std::uint64_t handovers_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t attempt_count_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t successes_ = 0;
  Duration time_to_successes_{0};
  std::optional<Duration> last_success_;
  bool is_cut_short_ = false;
};

}  // namespace retry_proxy::simulation
