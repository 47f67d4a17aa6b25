#include "policies/admission/throttle.hpp"

#include <algorithm>

namespace retry_proxy {

Throttle::Throttle(const ThrottleSettings& settings, std::size_t lanes)
    : settings_(settings), window_(settings.window), requests_(lanes) {}

void Throttle::configure(const ThrottleSettings& settings) {
  const std::lock_guard lock(mutex_);
  settings_ = settings;
  window_ = settings.window;
}

void Throttle::count_request(std::size_t lane, TimePoint now) { requests_[lane].add(slot_at(now)); }

bool Throttle::try_retry(TimePoint now) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t slot = slot_at(now);
  if (left_in(slot) < 1) return false;
  retries_.add(slot);
  return true;
}

std::uint64_t Throttle::retries_left(TimePoint now) {
  constexpr double largest_exact = 1e15;
  const std::lock_guard lock(mutex_);
  return static_cast<std::uint64_t>(std::clamp(left_in(slot_at(now)), 0.0, largest_exact));
}

double Throttle::left_in(std::uint64_t slot) const {
  std::uint64_t requests = 0;
  for (const Tally& lane : requests_) requests += lane.total(slot);

  constexpr double rounding_noise = 1e-9;  // 0.29 × 100 falls just short of 29
  const double floor = settings_.min_per_second * std::chrono::duration<double>(settings_.window).count();
  const double allowance = settings_.ratio * static_cast<double>(requests) + floor + rounding_noise;
  return allowance - static_cast<double>(retries_.total(slot));
}

std::uint64_t Throttle::slot_at(TimePoint now) const {
  const TimePoint::duration window = std::max(window_.load(std::memory_order_relaxed), Duration{1});
  return now.time_since_epoch() / (window / std::int64_t{slots});
}

void Throttle::Tally::add(std::uint64_t slot) {
  auto& cell = cells_[slot % slots];
  const std::uint64_t stamp = slot << 32;
  const std::uint64_t old = cell.load(std::memory_order_relaxed);
  cell.store((old >> 32 == stamp >> 32 ? old : stamp) + 1, std::memory_order_relaxed);
}

std::uint64_t Throttle::Tally::total(std::uint64_t slot) const {
  std::uint64_t sum = 0;
  for (const auto& cell : cells_) {
    const std::uint64_t value = cell.load(std::memory_order_relaxed);
    // A thread that read the clock after us may be a slot ahead.
    const auto age = static_cast<std::int32_t>(slot - (value >> 32));
    if (age >= -1 && age < std::int32_t{slots}) sum += static_cast<std::uint32_t>(value);
  }
  return sum;
}

}  // namespace retry_proxy
