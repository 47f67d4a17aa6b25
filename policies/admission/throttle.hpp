#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "policies/policy.hpp"

namespace retry_proxy {

// Holds retries and hedges to a share of the requests of the last window, plus a floor. Any thread may call
// it, and only retries take its lock.
class Throttle {
 public:
  // Each lane is a thread that counts requests.
  Throttle(const ThrottleSettings& settings, std::size_t lanes);
  // Keeps the counts, unless the window changes.
  void configure(const ThrottleSettings& settings);

  // Needs no lock: a lane has one writer, and its counts are atomics on cache lines of their own.
  void count_request(std::size_t lane, TimePoint now);
  // Takes one retry from the allowance.
  bool try_retry(TimePoint now);
  std::uint64_t retries_left(TimePoint now);

 private:
  static constexpr std::size_t slots = 10;

  // Counts events in the window's slots. One writer, any readers.
  class alignas(64) Tally {
   public:
    void add(std::uint64_t slot);
    std::uint64_t total(std::uint64_t slot) const;

   private:
    // The slot's number over its count, in one word so that a reader never pairs them wrongly.
    std::array<std::atomic<std::uint64_t>, slots> cells_{};
  };

  std::uint64_t slot_at(TimePoint now) const;
  double left_in(std::uint64_t slot) const;

  std::mutex mutex_;
  ThrottleSettings settings_;
  std::atomic<Duration> window_;  // for count_request(), which may not read the settings
  std::vector<Tally> requests_;
  Tally retries_;
};

}  // namespace retry_proxy
