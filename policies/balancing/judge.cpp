#include "policies/balancing/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <utility>

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

using Cause = Strike::Cause;

constexpr double weight_of_attempt = 1.0 / 32;
// With the default `for`, an endpoint that recovers then has its share back within half a minute.
constexpr int most_doublings = 2;
constexpr Duration latest_first_look{500};
constexpr Duration soonest_next_look{50};
constexpr Duration latest_next_look{10'000};
constexpr Duration longest_rest{5'000};
constexpr double load_of_strike = 4;

std::string describe(const Strikes& strikes, Sign last_failure) {
  if (strikes.last.cause == Cause::late)
    return fmt::format("{} attempts in a row took far longer than at its peers", strikes.count);
  return fmt::format("{} {}{} failed{}", strikes.count,
                     strikes.last.cause == Cause::unreachable ? "connect" : "attempt",
                     strikes.count == 1 ? "" : "s in a row", the_last_with(last_failure));
}

}  // namespace

std::string the_last_with(Sign sign) {
  if (sign.fault != Fault::none) return fmt::format(", the last with {}", describe(sign.fault));
  if (sign.grpc_status != 0)
    return fmt::format(", the last with gRPC status {}", grpc_status_label(sign.grpc_status));
  return sign.status != 0 ? fmt::format(", the last with status {}", sign.status) : "";
}

double failed_load_of(const Replica& replica, TimePoint now) {
  const std::chrono::duration<double> age = std::max(now - replica.failed_load_at, Elapsed{0});
  return replica.failed_load * std::exp(-age / replica.failed_load_lasts);
}

void Judge::configure(const Balancing& balancing, TimePoint now) {
  settings_ = balancing.eject;
  warm_up_ = balancing.warm_up;
  for (auto& [name, replica] : replicas_) {
    replica.warm_at = std::min(replica.warm_at, now + warm_up_);
    if (!replica.ejection) continue;
    if (!settings_) readmit(replica, "eject is off", now);
    if (settings_) replica.ejection->until = std::min(replica.ejection->until, now + time_out_for(replica));
  }
}

Claim Judge::begin(Replica& replica, const Errand& errand, bool is_trial, TimePoint now) {
  Claim claim{&replica, ++attempts_, errand.kind, now, tier_of(errand.kind), is_trial};
  Replica::Lane& lane = replica.lanes[claim.tier];
  ++lane.in_flight;
  if (lane.awaited.number == 0 || is_trial) lane.awaited = {claim.number, errand.kind, now};
  if (is_trial) replica.trial = claim.number;
  // It may have to connect first, which gets as long as the reply.
  claim.look_at = now + std::min<Elapsed>(2 * tiers_[claim.tier].reach(), latest_first_look);
  return claim;
}

bool Judge::look(Claim& claim, TimePoint now) {
  const Elapsed waited = now - claim.since;
  if (waited > tiers_[claim.tier].patience() && !std::exchange(claim.is_known_late, true))
    claim.replica->lateness.note(true);
  tiers_.sort(claim, false, now);
  note_silence(*claim.replica, now);
  claim.look_at = now + std::clamp<Elapsed>(waited / 2, soonest_next_look, latest_next_look);
  return settings_ && is_stuck(claim, now);
}

void Judge::hear(Claim claim, Showing showing, TimePoint now) {
  Replica& replica = *claim.replica;
  if (showing != Showing::nothing) tiers_.sort(claim, showing == Showing::served, now);
  Replica::Lane& lane = replica.lanes[claim.tier];
  if (claim.number > replica.written_off_up_to) --lane.in_flight;
  assert(lane.in_flight >= 0);
  const Elapsed took = std::max(now - claim.since, Elapsed{0});
  const bool is_late = took > tiers_[claim.tier].patience();
  const bool is_answer = showing == Showing::served || showing == Showing::declined;
  if (is_answer || showing == Showing::failed || lane.awaited.number == claim.number) lane.awaited = {};
  // An attempt from before its endpoint returned says nothing of it now.
  if (claim.number <= replica.written_off_up_to) return;
  if (is_answer && !claim.is_known_late) replica.lateness.note(is_late);
  if (showing == Showing::served && !replica.ejection) tiers_.note_reply(claim, took);

  if (showing == Showing::failed || showing == Showing::unreachable) {
    const Strike strike{showing == Showing::failed ? Cause::failed : Cause::unreachable, claim.kind};
    const bool counts = note_strike(replica, claim.number, strike, took, now);
    add_failed_load(claim, counts ? load_of_strike : 1, took, now);
  } else if (is_late && showing != Showing::nothing) {
    note_strike(replica, claim.number, {Cause::late, claim.kind}, took, now);
  } else if (is_answer) {
    note_success(claim, now);
    if (showing == Showing::declined) add_failed_load(claim, 1, took, now);
  }
  if (replica.trial == claim.number) replica.trial = 0;
}

void Judge::note_success(const Claim& claim, TimePoint now) {
  Replica& replica = *claim.replica;
  const bool is_trial = replica.trial == claim.number;
  if (replica.ejection && !is_trial) return;
  kinds_.note_served(claim.kind, claim.number);
  last_served_ = std::max(last_served_, claim.number);
  last_served_at_ = now;
  if (replica.ejection) return readmit(replica, "it served a trial request", now);

  if (is_trial && replica.strikes.late > 1) write_off(replica);
  std::uint64_t& last_served = replica.lanes[claim.tier].last_served;
  last_served = std::max(last_served, claim.number);
  const bool is_last_late = replica.strikes.last.cause == Cause::late;
  const int strikes = std::exchange(replica.strikes, {}).count;
  replica.trial = 0;
  bad_in_a_row_ = 0;
  recent_bad_share_ *= 1 - weight_of_attempt;
  recent_chance_share_ *= 1 - weight_of_attempt;
  replica.conduct.note_success(strikes);
  if (strikes == 0) return;
  recent_chance_share_ = 1 - (1 - recent_chance_share_) * std::pow(1 - weight_of_attempt, strikes);
  if (!settings_ || replica.conduct.strikes < 2.0 * settings_->after) return;
  const Conduct peers = conduct_of_peers(replica);
  if (!replica.conduct.is_clearly_worse_than(peers)) return;
  const double share = replica.conduct.strike_share();
  if (is_last_late && share < 2 * least_lateness_of_peers(replica)) return;
  const std::string last = the_last_with(is_last_late ? Sign{} : replica.last_failure);
  eject(replica, share,
        fmt::format("{:.0f}% of its attempts fail or are late, against {:.0f}% at its peers{}", 100 * share,
                    100 * peers.strike_share(), last),
        now);
}

bool Judge::note_strike(Replica& replica, std::uint64_t attempt, const Strike& strike, Elapsed took,
                        TimePoint now) {
  const bool is_trial = replica.trial == attempt;
  if (replica.ejection && !is_trial) return true;
  // All that is in flight is late together, which is one piece of evidence.
  if (strike.cause == Cause::late && attempt <= replica.strikes.last_after) return true;
  if (is_trial) replica.trial = 0;
  if (!replica.ejection) {
    ++bad_in_a_row_;
    recent_bad_share_ += weight_of_attempt * (1 - recent_bad_share_);
  }
  // A failed trial always counts, or an endpoint that is out would be due for the next at once.
  if (strike.cause != Cause::unreachable && !replica.ejection) {
    kinds_.note_failed(strike.kind, replica.id);
    if (kinds_.fails_everywhere(strike.kind)) return false;
  }
  const Cause earlier = replica.strikes.last.cause;
  replica.strikes.add(strike, attempts_, now);
  // Trials of an endpoint that wastes their time are further apart.
  replica.rests_until = now + std::min<Elapsed>(took * std::min(replica.strikes.count, 4), longest_rest);
  // The first reply of a process that has just started is often slow.
  const bool may_be_starting = strike.cause == Cause::late && earlier != Cause::late;
  if (!replica.ejection || may_be_starting) return true;
  // A connect that is refused at once moves on within its attempt. Such trials cost no request anything, so
  // they need not thin out.
  if (strike.cause == Cause::unreachable && took < hiccup) {
    replica.ejection->until = now + settings_.value_or(EjectSettings{}).duration;
  } else {
    fail_trial(replica, now - took);
  }
  return true;
}

void Judge::add_failed_load(const Claim& claim, double weight, Elapsed took, TimePoint now) const {
  Replica& replica = *claim.replica;
  const Elapsed usual = tiers_[claim.tier].mean_reply_time();
  const double cut_short = 1 - std::chrono::duration<double>(took) / usual;
  if (cut_short <= 0) return;
  replica.failed_load = failed_load_of(replica, now) + weight * cut_short;
  replica.failed_load_at = now;
  replica.failed_load_lasts = usual;
}

// What it was sent while it hung may never be answered, and must not keep requests from it.
void Judge::write_off(Replica& replica) const {
  replica.lanes = {};
  replica.written_off_up_to = attempts_;
}

// Where every endpoint fails now and then, one failed trial does not show that this one is still worse.
void Judge::fail_trial(Replica& replica, TimePoint began) const {
  Replica::Ejection& ejection = *replica.ejection;
  if (chance_of(replica, ++ejection.failed_trials) > chance_worth_relapse) return;
  ejection.failed_trials = 0;
  replica.relapses = std::min(replica.relapses + 1, most_doublings);
  ejection.until = began + time_out_for(replica);
}

void Judge::note_silence(Replica& replica, TimePoint now) {
  for (std::size_t tier = 0; tier < tier_count; ++tier) {
    const Replica::Awaited awaited = replica.lanes[tier].awaited;
    if (awaited.number == 0 || now - awaited.since <= tiers_[tier].patience()) continue;
    replica.lanes[tier].awaited = {};
    note_strike(replica, awaited.number, {Cause::late, awaited.kind}, now - awaited.since, now);
  }
}

void Judge::review(Replica& replica, std::size_t in_service, TimePoint now) {
  note_silence(replica, now);
  if (replica.failed_load > 0 && failed_load_of(replica, now) < 0.5) replica.failed_load = 0;
  if (!settings_) return;
  if (!replica.ejection) {
    if (has_earned_ejection(replica)) eject(replica, 1, describe(replica.strikes, replica.last_failure), now);
    return;
  }
  const bool all_fail = in_service == 0 || (bad_in_a_row_ >= settings_->after * in_service &&
                                            now > last_served_at_ + longest_pause);
  if (!all_fail && recent_bad_share_ < replica.ejection->pardon_at_share) return;
  const Strike last = replica.strikes.last;
  readmit(replica, "the other endpoints do no better", now);
  replica.strikes.add(last, attempts_, now);
  replica.warm_at = now;
}

void Judge::eject(Replica& replica, double strike_share, const std::string& why, TimePoint now) {
  const bool is_relapse =
      now < replica.returned_at + std::min(settings_->duration * (2 << most_doublings), longest_duration);
  replica.relapses = is_relapse ? std::min(replica.relapses + 1, most_doublings) : 0;
  replica.ejection = {.until = now + time_out_for(replica),
                      .pardon_at_share = recent_bad_share_ + strike_share};
  replica.trial = 0;
  bad_in_a_row_ = 0;
  ++ejections_;
  ++replica.ejections;
  listener_(replica, why, now);
}

Duration Judge::time_out_for(const Replica& replica) const {
  return std::min(settings_->duration * (1 << replica.relapses), longest_duration);
}

void Judge::readmit(Replica& replica, const std::string& why, TimePoint now) {
  replica.ejection.reset();
  replica.returned_at = now;
  forgive(replica, now);
  listener_(replica, why, now);
}

void Judge::forgive(Replica& replica, TimePoint now) const {
  replica.rests_until = now;
  if (replica.ejection) {
    replica.ejection->until = now;
    return;
  }
  write_off(replica);
  replica.failed_load = 0;
  replica.warm_at = now + warm_up_;
  replica.strikes = {};
  replica.conduct = {};
  replica.lateness = {};
  replica.trial = 0;
}

}  // namespace retry_proxy
