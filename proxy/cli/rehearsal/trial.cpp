#include "proxy/cli/rehearsal/trial.hpp"

#include <cmath>

namespace retry_proxy::cli {
namespace {

// Load is multiplied from this many times the attempts that the scenario needs.
constexpr double too_many_attempts = 1.5;
// Losing every request is a harm of one, and each doubling of the load adds this.
constexpr double harm_of_doubling = 0.1;
constexpr double harm_of_no_end = 10;

bool is_worth_a_change(std::uint64_t count, std::uint64_t requests) {
  constexpr std::uint64_t one_in = 200;
  return count > 1 && count * one_in >= requests;
}

// These come from a queue or a slow upstream, and not from the want of a retry.
bool is_from_waiting(Stop stop) {
  return stop == Stop::overloaded || stop == Stop::rate_limited || stop == Stop::client_gone;
}

}  // namespace

std::uint64_t leeway(std::uint64_t count) {
  return std::max<std::uint64_t>(std::llround(3 * std::sqrt(count)), count / 10);
}

bool Figures::saves_requests_of(const Figures& before) const {
  return lost < before.lost && is_worth_a_change(before.lost - lost, requests);
}

bool Figures::loses_more_than(const Figures& before) const {
  return lost > before.lost + before.lost / 100 || unserved() > before.unserved() + before.unserved() / 100;
}

bool Figures::is_slower_than(const Figures& before) const {
  const bool serves_more =
      unserved() < before.unserved() && is_worth_a_change(before.unserved() - unserved(), requests);
  return !before.is_cut_short && !serves_more && p95 > 2 * before.p95 + std::chrono::seconds(1);
}

bool Figures::is_worse_than(const Figures& before) const {
  if (is_cut_short || before.is_cut_short) return !before.is_cut_short;
  if (loses_more_than(before)) return true;
  const bool sends_more = attempts > 1.1 * before.attempts;
  if (multiplies && (sends_more || !before.multiplies)) return true;
  // Short of that, attempts that save requests are well spent.
  return (sends_more && unserved() >= before.unserved()) || is_slower_than(before);
}

Trial::Trial(std::span<const Scenario> scenarios, const simulation::Contender& route, Effort& effort)
    : scenarios_(scenarios),
      effort_(effort),
      has_replicas_(route.replicas != 1U),
      fails_at_once_(route.fails_at_once()),
      unavoidable_(scenarios.size()) {
  for (std::size_t i = 0; i < scenarios.size(); ++i) {
    if (applies(i) && scenarios[i].unavoidable) unavoidable_[i] = scenarios[i].unavoidable(route);
  }
}

Figures Trial::play(const simulation::Contender& contender, std::size_t scenario) {
  if (!applies(scenario)) return {};
  const simulation::Score score = scenarios_[scenario].play(contender, {});
  // Clearing this many buckets of a timeline takes about as long as a step.
  constexpr std::size_t buckets_a_step = 64;
  effort_.spent += score.steps() + score.attempts().size() / buckets_a_step;
  if (effort_.progress) effort_.progress(std::min(effort_.spent, effort_.most));

  Figures figures{.requests = score.requests(),
                  .lost = score.losses() - score.handovers(),
                  .handed_over = score.handovers(),
                  .stops = {score.stops().begin(), score.stops().end()},
                  .attempts = score.mean_attempts(),
                  .p95 = score.p95_time_taken(),
                  .is_cut_short = score.is_cut_short()};
  const double excess_load = figures.attempts / scenarios_[scenario].needed_attempts;
  figures.multiplies = excess_load >= too_many_attempts;
  if (figures.is_cut_short) {
    return {.requests = figures.requests,
            .attempts = figures.attempts,
            .is_cut_short = true,
            .multiplies = figures.multiplies,
            .needs_mending = true,
            .harm = harm_of_no_end};
  }
  // There are only a few, and std::sort is a lot of code.
  for (auto next = figures.stops.begin(); next != figures.stops.end(); ++next) {
    const auto commonest =
        std::max_element(next, figures.stops.end(), [](const auto& one, const auto& other) {
          return std::pair(one.second, other.first) < std::pair(other.second, one.first);
        });
    std::iter_swap(next, commonest);
  }
  const std::uint64_t excused = unavoidable_[scenario].requests;
  figures.loses = figures.lost > excused + leeway(excused);
  figures.is_by_choice = figures.loses && fails_at_once_ &&
                         scenarios_[scenario].failure != FailureKind::timeout && !figures.stops.empty() &&
                         !is_from_waiting(figures.stops.front().first);
  const std::uint64_t avoidable = figures.loses && !figures.is_by_choice ? figures.lost - excused : 0;
  figures.needs_mending = figures.multiplies || is_worth_a_change(avoidable, figures.requests);
  figures.harm = static_cast<double>(avoidable) / static_cast<double>(figures.requests);
  if (figures.multiplies) figures.harm += harm_of_doubling * std::log2(excess_load);
  return figures;
}

std::vector<Figures> Trial::play_all(const simulation::Contender& contender) {
  std::vector<Figures> all(scenarios_.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = play(contender, i);
  return all;
}

}  // namespace retry_proxy::cli
