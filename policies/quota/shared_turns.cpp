#include "policies/quota/shared_turns.hpp"

#include <algorithm>
#include <cmath>

namespace retry_proxy {
namespace {

// A turn may be taken this late. It is within the margin of a one-second window.
constexpr Duration grace{15};
constexpr std::uint64_t most_turns_searched = 4'096;

// Multiples of the golden ratio spread more evenly than any others, so every part gets its turns regularly.
double point_of(std::uint64_t turn) {
  return std::ldexp(static_cast<double>((turn * 0x9E3779B97F4A7C15) >> 11), -53);
}

TimePoint first_turn(const Allotment& allotment, double own_rate, TimePoint from) {
  if (allotment.share() <= 0) return never;
  const double rate = allotment.rate.value_or(own_rate);
  const double phase = allotment.rate ? allotment.phase : allotment.store_time.count() * rate;
  const double first = std::ceil(phase + Seconds(from - allotment.begins).count() * rate);
  for (std::uint64_t skipped = 0; skipped < most_turns_searched; ++skipped) {
    const double point = point_of(static_cast<std::uint64_t>(std::clamp(first, 0.0, 1e18)) + skipped);
    if (allotment.from <= point && point < allotment.to)
      return later(allotment.begins, Seconds{(first + static_cast<double>(skipped) - phase) / rate});
  }
  return never;
}

// A proxy with no part would never pay, though in a fleet with slack it takes nobody's turn.
double paying_share(const Allotment& allotment) {
  return std::max(allotment.share(), allotment.has_slack ? 1 / static_cast<double>(allotment.members) : 0);
}

}  // namespace

void SharedTurns::allot(const Allotment& allotment, TimePoint now) {
  if (allotment.rate) owed_ = owed(*allotment.rate, now);
  if (allotment.rate) owed_at_ = now;
  present_ = next_.begins == at_once ? allotment : in_force(now);
  next_ = allotment;
}

double SharedTurns::owed(double own_rate, TimePoint now) const {
  const Allotment& allotment = in_force(now);
  const double paid =
      Seconds(now - owed_at_).count() * allotment.rate.value_or(own_rate) * paying_share(allotment);
  return std::max(owed_ - std::max(paid, 0.0), 0.0);
}

TimePoint SharedTurns::turn(double own_rate, TimePoint now) const {
  const Allotment& allotment = in_force(now);
  const double pace = allotment.rate.value_or(own_rate) * paying_share(allotment);
  const TimePoint paid = owed_ > 0 ? later(owed_at_, Seconds{owed_ / pace}) : at_once;
  const TimePoint from = std::max({later(now, -grace), used_until_, paid});
  if (pace <= 0 && now >= next_.begins) return never;
  const TimePoint turn = pace > 0 ? first_turn(allotment, own_rate, from) : never;
  return now < next_.begins ? std::min(turn, next_.begins) : turn;
}

void SharedTurns::on_send(std::optional<double> own_rate, Seconds period, TimePoint now) {
  const TimePoint own = own_rate ? turn(*own_rate, now) : never;
  if (own <= now) {
    used_until_ = later(own, Seconds{0.5 / in_force(now).rate.value_or(*own_rate)});
    return;
  }
  // With no rate known nothing is paid off, so only the last second's attempts are held against it.
  owed_ = 1 + (own_rate ? owed(*own_rate, now) : owed_ * std::exp(-Seconds(now - owed_at_).count()));
  if (own_rate)
    owed_ = std::min(owed_, std::max(*own_rate * paying_share(in_force(now)) * period.count(), 1.0));
  owed_at_ = now;
}

}  // namespace retry_proxy
