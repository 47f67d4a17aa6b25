#include "policies/quota/window_room.hpp"

#include <span>

namespace retry_proxy {
namespace {

// The provider's window and our log disagree about attempts within this share of its edge.
constexpr double edge = 0.015;
// A lack of room smaller than this share of the limit is put down to that.
constexpr double least_by_others = 0.03;

}  // namespace

void WindowRoom::observe(const Sighting& sighting, const SendLog& log, TimePoint now) {
  const auto& [sent, remaining, limit, period, counts_requests, is_refusal] = sighting;
  const double total = log.batch_of(sent).total;
  const double own = total - log.total_at(later(sent, -period * (1 + edge)));
  if (!counts_requests) {
    // Costs vary too much for the lowest reading to mean anything.
    if (remaining < limit / 4)
      full_cost_ += ((limit - remaining) / std::max(own, 1.0) - full_cost_) / (full_cost_ > 0 ? 4 : 1);
    return;
  }
  note_room(own + remaining, sighting, now);
  if (sent < highest_.sent) return;
  if (remaining >= highest_.remaining || sent > later(highest_.sent, period)) {
    highest_ = sighting;
  } else if (const Seconds span = sent - highest_.sent; span > period * 0.3) {
    // Ours are counted generously, so that what is left over is surely somebody else's.
    const double ours = total - log.total_before(highest_.sent) + 1;
    note_room(limit - (highest_.remaining - remaining - ours) * (period / span), sighting, now);
  }
}

void WindowRoom::note_room(double room, const Sighting& sighting, TimePoint now) {
  const Seconds period = sighting.period;
  if (now >= period_ends_) {
    const std::size_t kept = is_long(period) ? 2 : rooms_.size();
    const bool is_stale = now > later(period_ends_, period * static_cast<double>(kept));
    std::shift_right(rooms_.begin(), rooms_.end(), 1);
    periods_ = is_stale ? 1 : std::min(periods_ + 1, kept);
    period_ends_ = later(now, period);
    rooms_[0] = room;
  } else if (room >= rooms_[0] && !sighting.is_refusal) {
    return;
  }
  rooms_[0] = std::min(rooms_[0], room);
  // One attempt that is slow to arrive can mislead in a short period, so it takes two periods to convince, or
  // a refusal that is not of the first burst.
  if (sighting.is_refusal && periods_ > 1) rooms_[1] = std::min(rooms_[1], room);
  double least = HUGE_VAL;
  double second = HUGE_VAL;
  for (const double each : std::span(rooms_).first(periods_)) {
    second = std::min(second, std::max(least, each));
    least = std::min(least, each);
  }
  room_ = is_long(period) ? least : second;
}

double WindowRoom::others(double limit) const {
  const double lack = limit - room_;
  return lack > std::max(limit * least_by_others, 0.99) ? std::min(lack, limit) : 0;
}

double WindowRoom::for_tokens(double limit, double cost) const {
  const double whole = limit / std::max(cost, full_cost_);
  // The sum of so many costs varies by about their number's root.
  return std::max(whole - std::min(std::sqrt(whole) / 5, whole / 8), 1.0);
}

}  // namespace retry_proxy
