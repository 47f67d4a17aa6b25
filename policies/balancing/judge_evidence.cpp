#include <algorithm>
#include <cmath>

#include "policies/balancing/judge.hpp"

// What a Judge makes of an endpoint's record, and how much of it chance explains. Nothing here changes state.
namespace retry_proxy {
namespace {

// A busy service that fails a steady share reaches any fixed count in a row, so a run must also be this rare.
constexpr double chance_worth_ejection = 1e-6;
constexpr double chance_worth_cover = 1e-4;

}  // namespace

// One late attempt may be a slow request, which a copy would only double. It takes more to blame the
// endpoint.
bool Judge::is_stuck(const Claim& claim, TimePoint now) const {
  const Elapsed waited = now - claim.since;
  const Replica& replica = *claim.replica;
  const Strikes& strikes = replica.strikes;
  const Elapsed patience = tiers_[claim.tier].patience();
  if (waited <= patience) return false;
  if (now > last_served_at_ + longest_pause && is_silent_beside_idle_peers(claim, waited)) return true;
  if (strikes.count == 0) return false;
  if (claim.is_trial && is_contradicted(strikes)) return true;
  if (!is_telling(claim.kind)) return false;
  if (replica.ejection) return true;
  if (strikes.count > 1 && is_contradicted(strikes))
    return chance_of(replica, strikes.count) < chance_worth_cover;
  // Clients that wait for their answers send nothing more, so then silence must be evidence enough.
  return waited > longest_pause && waited / 4 > patience && kinds_.was_served_after(claim.kind, 0) &&
         is_alone_in_trouble(strikes) && chance_of(replica, 1) < chance_worth_relapse;
}

// With nothing at the peers no evidence is to come, and a copy costs them little. Chance makes attempts late,
// but not this much later than any reply.
bool Judge::is_silent_beside_idle_peers(const Claim& claim, Elapsed waited) const {
  const UsualPace& usual = tiers_[claim.tier];
  if (waited <= longest_pause || waited / 4 <= std::max(usual.patience(), usual.slowest())) return false;
  return kinds_.was_served_after(claim.kind, 0) && std::ranges::all_of(replicas_, [&](const auto& entry) {
           const Replica& peer = entry.second;
           return &peer == claim.replica || peer.ejection || peer.lanes[claim.tier].in_flight == 0;
         });
}

bool Judge::has_earned_ejection(const Replica& replica) const {
  const Strikes& strikes = replica.strikes;
  if (strikes.count < settings_->after || !is_contradicted(strikes)) return false;
  if (strikes.count - strikes.late < settings_->after && strikes.last_at < strikes.first_at + longest_pause)
    return false;
  return is_alone_in_trouble(strikes) && chance_of(replica, strikes.count) < chance_worth_ejection;
}

bool Judge::is_alone_in_trouble(const Strikes& strikes) const {
  return bad_in_a_row_ <= static_cast<std::size_t>(strikes.count);
}

// Whether a peer has served, in good time, a like request that began after the trouble did.
bool Judge::is_contradicted(const Strikes& strikes) const {
  if (strikes.count > 0 && strikes.is_about_one_kind)
    return kinds_.was_served_after(strikes.last.kind, strikes.first_after);
  return last_served_ > strikes.first_after;
}

double Judge::excess_strikes(const Replica& replica) const {
  const double weight =
      std::log(std::max(recent_chance_share_, chance_worth_relapse)) / std::log(chance_worth_relapse);
  return std::max(weight * replica.strikes.count + 1 - settings_.value_or(EjectSettings{}).after, 0.0);
}

double Judge::chance_of(const Replica& replica, int strikes) const {
  const double lateness =
      replica.strikes.last.cause == Strike::Cause::late ? least_lateness_of_peers(replica) : 0;
  return std::pow(std::max({recent_chance_share_, conduct_of_peers(replica).strike_share(), lateness}),
                  strikes);
}

// What even the best of them is late with, such as long polls, is the doing of the requests.
double Judge::least_lateness_of_peers(const Replica& replica) const {
  std::optional<double> least;
  for (const auto& [name, peer] : replicas_) {
    if (&peer != &replica && peer.serves_beside(replica))
      least = std::min(least.value_or(1), peer.lateness.share);
  }
  return least.value_or(0);
}

Conduct Judge::conduct_of_peers(const Replica& replica) const {
  Conduct peers;
  for (const auto& [name, peer] : replicas_) {
    if (&peer != &replica && peer.serves_beside(replica)) peers += peer.conduct;
  }
  return peers;
}

}  // namespace retry_proxy
