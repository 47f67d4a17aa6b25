#include "policies/simulation/outage.hpp"

#include <algorithm>

#include "policies/retry_run.hpp"

namespace retry_proxy::simulation {
namespace {

constexpr Duration longest_outage{30'000};
constexpr Duration longest_hint{5'000};
constexpr double success_rate_when_up = 0.9;
constexpr std::uint32_t policy_seed_offset = 1'000'000;
// Attempts take no time here, so a policy that never waits would never reach the horizon.
constexpr int most_attempts = horizon.count() + 1;

void play_episode(const Contender& contender, Outcome failure, std::uint32_t seed, Score& score) {
  Random environment(seed);
  Random chance(seed + policy_seed_offset);
  const Duration outage = environment.between(Duration{0}, longest_outage);
  RetryRun run(contender.retry, true, contender.deadline(TimePoint{}));

  Duration elapsed{0};
  for (int attempt = 1;; ++attempt) {
    const TimePoint now{elapsed};
    score.count_attempt(now, attempt > 1);
    const bool lucky = environment.fraction() < success_rate_when_up;
    if (lucky && elapsed >= outage) return score.count_success(attempt, TimePoint{}, now);

    if (failure.hint) failure.hint = std::clamp(outage - elapsed, Duration{0}, longest_hint);
    const Decision decision = run.after_failure(failure, {.now = now}, chance);
    if (decision.stop || attempt == most_attempts) return score.count_failure(attempt);
    elapsed += decision.wait;
  }
}

}  // namespace

Score play(const Outage& outage, const Contender& contender, const Progress& progress) {
  const Outcome failure = contender.assess_unavailable(true);
  Score score;
  for (std::uint64_t episode = 0; episode < outage.episodes; ++episode) {
    play_episode(contender, failure, static_cast<std::uint32_t>(outage.seed + episode), score);
    if (progress) progress(score.requests());
  }
  return score;
}

}  // namespace retry_proxy::simulation
