#include "policies/quota/division.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace retry_proxy {
namespace {

constexpr double room_to_grow = 1.25;

// The most that any member gets, if all are to fit in the rate.
double fair_cap(std::vector<double> wants, double rate) {
  std::ranges::sort(wants);
  auto sharers = static_cast<double>(wants.size());
  for (const double want : wants) {
    if (want * sharers >= rate) return rate / sharers;
    rate -= want;
    --sharers;
  }
  return HUGE_VAL;
}

}  // namespace

Allotment divide(std::span<const Demand> demands, const Allotment& even, Seconds round) {
  Allotment allotment = even;
  std::vector<double> wants(even.members);
  std::vector<double> rates;
  std::optional<double> phase;
  allotment.is_sole = true;
  for (const auto& [rank, entry] : demands) {
    const CallerNews& news = entry->news;
    wants[rank] = news.recent_rate * room_to_grow + news.waiting / round.count();
    if (news.rate > 0) rates.push_back(news.rate);
    if (!phase) phase = entry->phase;
    if (rank == even.rank) continue;
    allotment.is_sole = false;
    if (news.waiting > 0) ++allotment.rivals;
  }
  if (rates.empty()) return allotment;

  // Each member's estimate has its own error, so the lowest of many would be too low.
  std::ranges::sort(rates);
  const double rate = allotment.rate.emplace(rates[(rates.size() - 1) / 2]);
  allotment.phase = phase.value_or(even.store_time.count() * rate);
  const double cap = fair_cap(wants, rate);
  for (double& want : wants) want = std::min(want, cap) / rate;
  const double unwanted = std::max(1 - std::reduce(wants.begin(), wants.end()), 0.0);
  const double extra = cap == HUGE_VAL ? unwanted / static_cast<double>(even.members) : 0;
  const auto own = wants.begin() + static_cast<std::ptrdiff_t>(even.rank);
  allotment.from = std::reduce(wants.begin(), own) + extra * static_cast<double>(even.rank);
  allotment.to = allotment.from + *own + extra;
  allotment.has_slack = cap == HUGE_VAL;
  return allotment;
}

Allotment without_store(Allotment last, TimePoint now) {
  const auto members = static_cast<double>(last.members);
  if (const double least = 1 / (4 * members); last.share() < least) {
    last.from = static_cast<double>(last.rank) / members;
    last.to = last.from + least;
  }
  last.store_time += now - last.begins;
  last.begins = now;
  last.last_agreed = std::exchange(last.rate, std::nullopt).value_or(0);
  last.is_blind = true;
  return last;
}

}  // namespace retry_proxy
