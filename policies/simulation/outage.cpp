#include "policies/simulation/outage.hpp"

#include <algorithm>

#include "policies/random.hpp"
#include "policies/retry/request_run.hpp"

namespace retry_proxy::simulation {
namespace {

constexpr Duration longest_outage{30'000};
constexpr Duration longest_hint{5'000};
constexpr double success_rate_when_up = 0.9;
constexpr std::uint32_t policy_seed_offset = 1'000'000;
// Attempts take no time here, so a policy that never waits would never reach the horizon.
constexpr int most_attempts = horizon.count() + 1;

struct Caller final : Requester {
  explicit Caller(std::uint32_t seed) : chance(seed) {}
  Duration draw(Duration low, Duration high) override { return chance.between(low, high); }
  Random chance;
};

void play_episode(const Contender& contender, Outcome failure, std::uint32_t seed, Score& score) {
  Random environment(seed);
  Caller caller(seed + policy_seed_offset);
  const Duration outage = environment.between(Duration{0}, longest_outage);
  RequestRun run(caller, {}, contender.leg({}, nullptr), {});

  Duration elapsed{0};
  for (int attempt = 1;; ++attempt) {
    const TimePoint now{elapsed};
    run.advance(now);  // with no gates, the answer is always Send
    score.count_attempt(now, attempt > 1);
    const bool succeeds = environment.fraction() < success_rate_when_up && elapsed >= outage;
    if (failure.hint) failure.hint = std::clamp(outage - elapsed, Duration{0}, longest_hint);
    const auto end = succeeds ? AttemptEnd{attempt, {}, 200} : AttemptEnd{attempt, failure, 503};
    const std::optional<Decision> retry = run.on_attempt_end(end, now).retry;
    if (succeeds) return score.count_success(attempt, TimePoint{}, now);
    if (!retry || attempt == most_attempts) return score.count_failure(attempt);
    elapsed += retry->wait;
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
