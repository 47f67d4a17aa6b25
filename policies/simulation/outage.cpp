#include "policies/simulation/outage.hpp"

#include <algorithm>

#include "policies/admission/target.hpp"
#include "policies/quota/quotas.hpp"
#include "policies/random.hpp"
#include "policies/retry/request_run.hpp"

namespace retry_proxy::simulation {
namespace {

constexpr std::uint32_t policy_seed_offset = 1'000'000;

struct LoneCaller final : Requester {
  LoneCaller(std::uint32_t seed, Handover handover) : chance(seed), on_failure(handover) {}
  Duration draw(Duration low, Duration high) override { return chance.between(low, high); }
  Alternative alternative() const override { return {on_failure}; }
  // No other request can change what this one waits for.
  std::function<void()> waker() override {
    return [] {};
  }

  Random chance;
  Handover on_failure;
};

// Carries out the run's waits, and returns what follows them.
Action wait_out(RequestRun& run, TimePoint& now, Score& score) {
  while (true) {
    score.count_step();
    const Action action = run.advance(now);
    const auto* wait = std::get_if<Wait>(&action);
    const auto* hold = std::get_if<Hold>(&action);
    if (wait == nullptr && hold == nullptr) return action;
    now = std::max(now, wait != nullptr ? wait->until : hold->until);
  }
}

void play_episode(const Outage& scenario, const Contender& contender, const Leg& leg, Outcome failure,
                  std::uint32_t seed, Score& score) {
  // Attempts take no time here, so a policy that never waits would never reach the horizon.
  const auto most_attempts = scenario.horizon.count() + 1;
  Random environment(seed);
  LoneCaller caller(seed + policy_seed_offset, contender.on_failure);
  const TimePoint recovery{environment.between(Duration{0}, scenario.longest)};
  RequestRun run(caller, {}, leg, {});

  TimePoint now;
  int attempts = 0;
  Action action = wait_out(run, now, score);
  for (; std::holds_alternative<Send>(action) && attempts < most_attempts;
       action = wait_out(run, now, score)) {
    score.count_attempt(now, ++attempts > 1);
    const bool succeeds = environment.fraction() < Outage::success_rate_when_up && now >= recovery;
    if (failure.hint)
      failure.hint =
          std::clamp(std::chrono::ceil<Duration>(recovery - now), Duration{0}, Outage::longest_hint);
    run.on_attempt_end(succeeds ? AttemptEnd{attempts, {}, 200} : contender.ending(attempts, failure, 503),
                       now);
  }
  run.cancel(now);

  // The benchmark plays too many episodes to keep a time for each.
  if (scenario.has_gates) score.count_time_taken(std::chrono::floor<Duration>(now.time_since_epoch()));
  const auto* ending = std::get_if<Deliver>(&action);
  if (ending != nullptr && !ending->stop) return score.count_success(attempts, TimePoint{}, now);
  score.count_failure(attempts);
  if (std::holds_alternative<FallBack>(action)) return score.count_handover();
  score.count_stop(ending != nullptr ? *ending->stop : Stop::deadline);
}

void play_behind_gates(const Outage& scenario, const Contender& contender, const Outcome& failure,
                       std::uint32_t seed, Score& score) {
  Target target;
  target.configure(contender.circuit_breaker, contender.retry, {});
  Leg leg = contender.leg({}, &target, scenario.horizon);
  std::optional<Quotas> quotas;
  if (contender.rate_limit) {
    leg.quotas = &quotas.emplace();
    quotas->configure(*contender.rate_limit, {});
  }
  play_episode(scenario, contender, leg, failure, seed, score);
}

}  // namespace

Score play(const Outage& outage, const Contender& contender, const Progress& progress) {
  const Outcome failure = contender.assess_refusal(503, true);
  const Leg ungated = contender.leg({}, nullptr, outage.horizon);
  Score score;
  for (std::uint64_t episode = 0; episode < outage.episodes && !score.cut_short_at(outage.allowance);
       ++episode) {
    const auto seed = static_cast<std::uint32_t>(outage.seed + episode);
    if (outage.has_gates) {
      play_behind_gates(outage, contender, failure, seed, score);
    } else {
      play_episode(outage, contender, ungated, failure, seed, score);
    }
    if (progress) progress(score.requests());
  }
  return score;
}

}  // namespace retry_proxy::simulation
