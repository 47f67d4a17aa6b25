#include "proxy/cli/rehearsal/trial.hpp"

#include <cmath>

namespace retry_proxy::cli {
namespace {

// Load is multiplied from this many times the attempts that the scenario needs.
constexpr double too_many_attempts = 1.5;
// Losing every request is a harm of one, and each doubling of the load adds this.
constexpr double harm_of_doubling = 0.1;
constexpr double harm_of_no_end = 10;

}  // namespace

std::uint64_t leeway(std::uint64_t count) {
  return std::max<std::uint64_t>(std::llround(3 * std::sqrt(count)), count / 10);
}

bool Figures::is_worse_than(const Figures& before) const {
  if (is_cut_short || before.is_cut_short) return !before.is_cut_short;
  if (lost > before.lost || unserved() > before.unserved()) return true;
  const bool sends_more = attempts > 1.1 * before.attempts;
  if (multiplies && (sends_more || !before.multiplies)) return true;
  // Short of that, attempts and time that save requests are well spent.
  if (unserved() < before.unserved()) return false;
  return sends_more || p95 > 2 * before.p95 + std::chrono::seconds(1);
}

Trial::Trial(std::span<const Scenario> scenarios, const simulation::Contender& route, Effort& effort)
    : scenarios_(scenarios),
      effort_(effort),
      has_replicas_(route.replicas != 1U),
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
            .harm = harm_of_no_end};
  }
  std::ranges::sort(figures.stops, [](const auto& one, const auto& other) {
    return std::pair(other.second, one.first) < std::pair(one.second, other.first);
  });
  const std::uint64_t excused = unavoidable_[scenario].requests;
  figures.loses = figures.lost > excused + leeway(excused);
  if (figures.loses)
    figures.harm += static_cast<double>(figures.lost - excused) / static_cast<double>(figures.requests);
  if (figures.multiplies) figures.harm += harm_of_doubling * std::log2(excess_load);
  return figures;
}

std::vector<Figures> Trial::play_all(const simulation::Contender& contender) {
  std::vector<Figures> all(scenarios_.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = play(contender, i);
  return all;
}

}  // namespace retry_proxy::cli
