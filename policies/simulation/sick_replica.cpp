#include "policies/simulation/sick_replica.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "policies/balancing/roster.hpp"

namespace retry_proxy::simulation {
namespace {

using Sickness = SickReplica::Sickness;

// Stands for the proxy's balancer too: it asks a Roster where each attempt goes.
class Replicated final : public Service {
 public:
  Replicated(const SickReplica& scenario, const Contender& contender)
      : scenario_(scenario), can_retry_(contender.retry.attempts > 1) {
    roster_.configure(contender.balancing, false, {});
    for (std::size_t i = 0; i < scenario.replicas; ++i) {
      replicas_.push_back(roster_.enlist({.copy = static_cast<int>(i)}, {}));
      candidates_.push_back({replicas_.back().get()});
    }
    result_.arrivals.resize(scenario.replicas);
  }

  Response on_send(const Call& call, TimePoint now) override {
    Errand errand{.kind = call.kind, .stakes = stakes_of(call), .is_first = call.send.is_first};
    std::vector<Roster::Candidate> candidates = candidates_;
    std::vector<Placed>& placed = placed_[call.request];
    for (const Placed& earlier : placed) ++candidates[earlier.replica].visits;
    for (;; errand.is_first = false) {
      const Roster::Choice choice = roster_.choose(candidates, errand, now);
      if (!choice.candidate) return {now, 0, Fault::refused, false, true};
      const Sickness sickness = sickness_of(*choice.candidate, now);
      if (sickness != Sickness::dead) {
        placed.push_back({call.send.number, *choice.candidate, choice.claim, errand.stakes});
        result_.arrivals[*choice.candidate].push_back(now);
        Response response = respond(call, sickness, now);
        response.look_at = choice.claim.look_at;
        return response;
      }
      roster_.report(choice.claim, Showing::unreachable, now);
      candidates[*choice.candidate].is_ruled_out = true;
    }
  }

  void on_attempt_end(std::size_t request, const AttemptEnd& end, TimePoint now) override {
    report(request, end.number, showing_of(end.outcome, end.status), now);
    if (!end.outcome.failed && placed_[request].size() == 1) placed_.erase(request);
  }
  TimePoint on_look(std::size_t request, int attempt, RequestRun& run, TimePoint now) override {
    Placed& placed = *find(request, attempt);
    if (roster_.look(placed.claim, now)) {
      run.write_off(attempt, now);
      if (placed.stakes == Stakes::read) run.cover(now);
    }
    return placed.claim.look_at;
  }
  void on_cancel(std::size_t request, int attempt, TimePoint now) override {
    report(request, attempt, Showing::abandoned, now);
  }

  ReplicaScore result(Score score) && {
    result_.score = std::move(score);
    result_.ejections = roster_.ejections();
    result_.ejected_at_end =
        std::ranges::count(roster_.read(), EndpointState::ejected, &Roster::Reading::state);
    return std::move(result_);
  }

 private:
  struct Placed {
    int attempt = 0;
    std::size_t replica = 0;
    Claim claim;
    Stakes stakes = Stakes::once;
  };

  Stakes stakes_of(const Call& call) const {
    if (!call.send.always_resendable || !can_retry_) return Stakes::once;
    return call.is_post ? Stakes::resendable : Stakes::read;
  }

  Sickness sickness_of(std::size_t replica, TimePoint now) const {
    const bool is_sick = replica < scenario_.sick && now >= TimePoint{scenario_.falls_sick} &&
                         now < TimePoint{scenario_.recovers};
    return is_sick ? scenario_.sickness : Sickness::none;
  }

  Response respond(const Call& call, Sickness sickness, TimePoint now) const {
    if (sickness == Sickness::hangs) return {};
    const double failure_rate = sickness == Sickness::flaky ? scenario_.flaky_share : scenario_.failure_rate;
    if (call.luck.fraction() < failure_rate || sickness == Sickness::fails ||
        (scenario_.has_broken_path && call.path == 0))
      return {.at = now + Duration{1}, .status = 500, .is_refusal = true};
    const double range = std::chrono::duration<double>(scenario_.slowest) / scenario_.fastest;
    const auto usual = std::chrono::ceil<Elapsed>(scenario_.fastest * std::pow(range, call.luck.fraction()));
    return {now + usual * (sickness == Sickness::slow ? scenario_.slowdown : 1)};
  }

  // Null for an attempt that reached no replica.
  Placed* find(std::size_t request, int attempt) {
    std::vector<Placed>& placed = placed_[request];
    const auto found = std::ranges::find(placed, attempt, &Placed::attempt);
    return found != placed.end() ? &*found : nullptr;
  }

  void report(std::size_t request, int attempt, Showing showing, TimePoint now) {
    if (const Placed* placed = find(request, attempt)) roster_.report(placed->claim, showing, now);
  }

  const SickReplica& scenario_;
  bool can_retry_;
  Roster roster_;
  std::vector<std::shared_ptr<Replica>> replicas_;
  std::vector<Roster::Candidate> candidates_;
  std::unordered_map<std::size_t, std::vector<Placed>> placed_;  // by request
  ReplicaScore result_;
};

}  // namespace

ReplicaScore play(const SickReplica& scenario, const Contender& contender, const Progress& progress) {
  SickReplica sized = scenario;
  sized.replicas = contender.replicas.value_or(scenario.replicas);
  Replicated service(sized, contender);
  Score score = play(scenario.traffic, service, contender, progress);
  return std::move(service).result(std::move(score));
}

std::vector<Contender> replica_contenders() {
  return {{.name = "round_robin", .balancing = {Balance::round_robin, std::nullopt}},
          {.name = "round_robin_eject", .balancing = {Balance::round_robin}},
          {.name = "least_loaded", .balancing = {Balance::least_loaded, std::nullopt}},
          {.name = "least_loaded_eject"}};
}

}  // namespace retry_proxy::simulation
