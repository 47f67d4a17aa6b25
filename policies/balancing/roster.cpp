#include "policies/balancing/roster.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace retry_proxy {
namespace {

// If none of this many requests was better suited, the next has to do for a trial.
constexpr std::uint64_t turns_to_wait_for_better = 20;
// However bad an endpoint looks, it gets a request this often, or it could not show that it has recovered.
constexpr Duration longest_without_a_turn{10'000};
// Names resolve and first checks end a moment apart, which makes none of those endpoints a newcomer.
constexpr Duration time_to_assemble{1'000};
// Its peers may speed up meanwhile, which makes it slow.
constexpr Duration longest_unweighed{100};
constexpr double handicap_of_strike = 16;
constexpr double least_warm_up_share = 0.1;

// The endpoint with the least gets the attempt.
struct Rank {
  bool is_no_trial = true;
  bool is_out = false;
  int visits = 0;
  double cost = 0;
  std::uint64_t last_turn = 0;

  auto operator<=>(const Rank&) const = default;
};

Roster::Reading reading_of(const Replica& replica) {
  EndpointState state = replica.ejection ? EndpointState::ejected : EndpointState::healthy;
  if (replica.health != Health::passing)
    state = replica.health == Health::failing ? EndpointState::unhealthy : EndpointState::unchecked;
  return {*replica.name, state, replica.changed_at, replica.cause, replica.ejections};
}

}  // namespace

std::string_view name_of(EndpointState state) {
  static constexpr std::array<std::string_view, 4> names{"healthy", "ejected", "unhealthy", "unchecked"};
  return names[static_cast<std::size_t>(state)];
}

Roster::Roster(ChangeListener on_change)
    : on_change_(std::move(on_change)),
      judge_(replicas_, [this](Replica& replica, const std::string& why, TimePoint now) {
        announce(replica, why, now);
      }) {
  judge_.configure(Balancing{}, {});
}

void Roster::configure(const Balancing& settings, bool has_health_check, TimePoint now) {
  const std::lock_guard lock(mutex_);
  balance_ = settings.balance;
  judge_.configure(settings, now);
  if (std::exchange(has_health_check_, has_health_check) == has_health_check) return;
  for (auto& [name, replica] : replicas_) {
    // The cause of a failed check must not outlast the check.
    if (replica.health == Health::failing) {
      replica.health = Health::passing;
      announce(replica, "health_check is off", now);
    }
    replica.health = first_health_of(name);
  }
}

std::shared_ptr<Replica> Roster::enlist(const ReplicaName& name, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = replicas_.try_emplace(name);
  Replica& replica = entry->second;
  if (is_new) {
    replica = {.health = first_health_of(name), .id = ++replicas_ever_, .name = &entry->first};
    if (is_under_way(now)) replica.warm_at = now + judge_.warm_up();
    if (check_bell_) check_bell_();
  }
  ++replica.holders;
  return {&replica, [this, place = entry](Replica* held) {
            const std::lock_guard releasing(mutex_);
            if (--held->holders == 0) replicas_.erase(place);
          }};
}

Health Roster::first_health_of(const ReplicaName& name) const {
  if (!has_health_check_) return Health::passing;
  return name.is_unresolved ? Health::unresolved : Health::unchecked;
}

bool Roster::is_under_way(TimePoint now) const { return now - time_to_assemble > first_turn_at_; }

Roster::Choice Roster::choose(std::span<const Candidate> candidates, const Errand& errand, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const std::size_t tier = judge_.tier_of(errand.kind);
  const bool is_telling = judge_.is_telling(errand.kind);
  const bool is_best_for_trial = errand.is_first && note_fitness(errand, is_telling, tier);
  Pick pick{pick_among_plain(candidates, tier, now)};
  if (!pick.candidate) pick = weigh(candidates, {tier, is_telling, is_best_for_trial}, now);
  Choice choice{pick.candidate, pick.awaits_check};
  if (!choice.candidate) return choice;

  Replica& chosen = *candidates[*choice.candidate].replica;
  choice.was_unreachable =
      chosen.strikes.count > 0 && chosen.strikes.last.cause == Strike::Cause::unreachable;
  choice.patience = judge_.usual_pace(tier).patience();
  choice.claim = judge_.begin(chosen, errand, pick.is_trial, now);
  chosen.last_tier = static_cast<std::uint8_t>(tier);
  sum_up(chosen, now);
  // If retries took turns too, an endpoint that fails could come first for every request.
  if (!errand.is_first) return choice;
  chosen.last_turn = ++turns_;
  chosen.last_turn_at = now;
  first_turn_at_ = std::min(first_turn_at_, now);
  return choice;
}

// A short cut to what weigh() would pick. It gives nothing if any candidate is out of the ordinary.
std::optional<std::size_t> Roster::pick_among_plain(std::span<const Candidate> candidates, std::size_t tier,
                                                    TimePoint now) const {
  if (balance_ != Balance::least_loaded) return std::nullopt;
  std::optional<std::size_t> best;
  int least_load = INT32_MAX;
  std::uint64_t earliest_turn = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const auto& [replica, visits, is_ruled_out] = candidates[i];
    if (visits != 0 || is_ruled_out || replica->health != Health::passing || now >= replica->plain_until)
      return std::nullopt;
    const int load = replica->load[tier];
    if (load > least_load || (load == least_load && replica->last_turn >= earliest_turn)) continue;
    least_load = load;
    earliest_turn = replica->last_turn;
    best = i;
  }
  return best;
}

Roster::Pick Roster::weigh(std::span<const Candidate> candidates, const Suitability& request, TimePoint now) {
  const auto [tier, is_telling, is_best_for_trial] = request;
  // When no endpoint passes its check, the check is the likeliest thing to be wrong, and all are used.
  Health best_health = Health::failing;
  std::array<std::size_t, 4> in_service{};  // by health
  for (const auto& [replica, visits, is_ruled_out] : candidates) {
    if (!is_ruled_out || replica->health == Health::passing)
      best_health = std::min(best_health, replica->health);
    if (now < replica->plain_until || !replica->ejection)
      ++in_service[static_cast<std::size_t>(replica->health)];
  }
  if (best_health == Health::unchecked) return {.awaits_check = true};

  const bool is_by_load = balance_ == Balance::least_loaded;
  Pick pick;
  Rank best;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Replica& replica = *candidates[i].replica;
    if (replica.health != best_health || candidates[i].is_ruled_out) continue;
    Rank rank{true, false, candidates[i].visits, is_by_load ? replica.load[tier] + 1.0 : 0,
              replica.last_turn};
    if (now >= replica.plain_until) {
      judge_.review(replica, in_service[static_cast<std::size_t>(best_health)], now);
      sum_up(replica, now);
      rank.is_no_trial = !is_best_for_trial || (replica.ejection && !is_telling) ||
                         !is_due_for_trial(replica, candidates.size(), now);
      rank.is_out = rank.is_no_trial && replica.ejection;
      rank.cost = rank.is_no_trial && is_by_load ? cost_of(replica, tier, candidates.size(), now) : 0;
    }
    if (pick.candidate && rank >= best) continue;
    best = rank;
    pick = {.candidate = i, .is_trial = !rank.is_no_trial || rank.is_out};
  }
  return pick;
}

// Must follow whatever changes an endpoint's load or could count against it.
void Roster::sum_up(Replica& replica, TimePoint now) const {
  bool is_plain =
      !replica.ejection && replica.strikes.count == 0 && replica.failed_load == 0 && now >= replica.warm_at;
  TimePoint until = now + longest_unweighed;
  int load = 0;
  for (std::size_t tier = 0; tier < tier_count; ++tier) {
    const Replica::Lane& lane = replica.lanes[tier];
    replica.load[tier] = load += lane.in_flight;
    is_plain = is_plain && judge_.usual_pace(tier).slowness(lane.pace) == 1;
    if (lane.awaited.number != 0) until = std::min(until, lane.awaited.since + hiccup);
  }
  replica.plain_until = is_plain ? until : TimePoint::min();
}

// Returns whether no recent request would have made a better trial: one with less at stake, or a quicker one.
bool Roster::note_fitness(const Errand& errand, bool is_telling, std::size_t tier) {
  if (!is_telling) return turns_ >= std::ranges::max(last_turn_by_fitness_) + turns_to_wait_for_better;
  const std::size_t fitness = static_cast<std::size_t>(errand.stakes) * tier_count + tier;
  last_turn_by_fitness_[fitness] = turns_;
  return std::ranges::all_of(std::span(last_turn_by_fitness_).first(fitness), [this](std::uint64_t turn) {
    return turns_ >= turn + turns_to_wait_for_better;
  });
}

// An endpoint with a strike is all but passed over, so it too needs trials to clear or convict it.
bool Roster::is_due_for_trial(const Replica& replica, std::size_t peers, TimePoint now) const {
  if ((!replica.ejection && replica.strikes.count == 0) || replica.trial != 0 || now < replica.rests_until)
    return false;
  if (replica.ejection) return now >= replica.ejection->until;
  return balance_ == Balance::least_loaded &&
         has_sat_out(replica, std::exp2(judge_.excess_strikes(replica)), peers, now);
}

double Roster::cost_of(const Replica& replica, std::size_t tier, std::size_t peers, TimePoint now) const {
  double load = replica.load[tier] + 1;
  if (replica.failed_load > 0) load += failed_load_of(replica, now);
  if (replica.strikes.count > 0)
    return load * std::pow(handicap_of_strike, std::min(replica.strikes.count, 8));
  double handicap = judge_.usual_pace(tier).slowness(replica.lanes[tier].pace);
  // Workers read the clock a moment apart, so even a warm-up of no length can seem to be under way.
  if (now < replica.warm_at && judge_.warm_up() > Duration::zero()) {
    const double to_go = std::chrono::duration<double>(replica.warm_at - now) / judge_.warm_up();
    handicap /= std::max(1 - to_go, least_warm_up_share);
  }
  // Among idle endpoints the least handicap would always win, so a handicap only thins an endpoint's turns.
  return handicap == 1 || has_sat_out(replica, handicap * handicap, peers, now) ? load : load * handicap;
}

bool Roster::has_sat_out(const Replica& replica, double rounds, std::size_t peers, TimePoint now) const {
  const double sat_out = static_cast<double>(turns_ + 1 - replica.last_turn) / static_cast<double>(peers);
  return sat_out >= (now < replica.last_turn_at + longest_without_a_turn ? rounds : 1);
}

void Roster::on_delay(const Claim& claim) {
  const std::lock_guard lock(mutex_);
  Replica::Awaited& awaited = claim.replica->lanes[claim.tier].awaited;
  if (awaited.number == claim.number) awaited = {};
}

void Roster::on_sent(Claim& claim, TimePoint now) {
  const std::lock_guard lock(mutex_);
  claim.since = now;
  Replica::Awaited& awaited = claim.replica->lanes[claim.tier].awaited;
  if (awaited.number == 0 || awaited.number == claim.number) awaited = {claim.number, claim.kind, now};
  sum_up(*claim.replica, now);
}

bool Roster::look(Claim& claim, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const bool is_stuck = judge_.look(claim, now);
  sum_up(*claim.replica, now);
  return is_stuck;
}

void Roster::report(const Claim& claim, Showing showing, TimePoint now, Sign sign) {
  const std::lock_guard lock(mutex_);
  if (showing == Showing::failed || showing == Showing::unreachable) claim.replica->last_failure = sign;
  judge_.hear(claim, showing, now);
  sum_up(*claim.replica, now);
}

void Roster::set_check_bell(Bell bell) {
  const std::lock_guard lock(mutex_);
  check_bell_ = std::move(bell);
}

void Roster::on_check(const ReplicaName& name, const std::string& fault, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const auto found = replicas_.find(name);
  if (found == replicas_.end() || !has_health_check_) return;
  Replica& replica = found->second;
  const Health before = std::exchange(replica.health, fault.empty() ? Health::passing : Health::failing);
  if (before == replica.health) return;
  if (!fault.empty()) return announce(replica, "its health check failed: " + fault, now);
  if (before != Health::failing) return;
  judge_.forgive(replica, now);
  sum_up(replica, now);
  announce(replica, "it passed its health check", now);
}

void Roster::announce(Replica& replica, const std::string& why, TimePoint now) const {
  replica.changed_at = now;
  replica.cause = why;
  if (on_change_) on_change_(reading_of(replica), why);
}

std::vector<Roster::Reading> Roster::read() const {
  const std::lock_guard lock(mutex_);
  std::vector<Reading> readings;
  for (const auto& [name, replica] : replicas_) {
    // Its pace in a tier that it no longer gets requests of is out of date.
    const std::size_t tier = replica.last_tier;
    readings.emplace_back(reading_of(replica)).lags =
        judge_.usual_pace(tier).slowness(replica.lanes[tier].pace) > 1;
  }
  return readings;
}

bool Roster::is_in_service(const Replica& replica) const {
  const std::lock_guard lock(mutex_);
  return !replica.ejection && replica.health != Health::failing;
}

std::uint64_t Roster::ejections() const {
  const std::lock_guard lock(mutex_);
  return judge_.ejections();
}

}  // namespace retry_proxy
