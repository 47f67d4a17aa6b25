#include "policies/retry/schedule.hpp"

#include <limits>

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

TEST_CASE("a schedule ends where the budget or the deadline would end the run") {
  const Schedule budgeted = schedule_of({.attempts = 9, .retry_budget = 10s}, 1min);
  CHECK(budgeted.waits == std::vector<WaitRange>{{1s, 1s}, {2s, 2s}, {4s, 4s}});
  CHECK(budgeted.max_total_wait == 7s);
  CHECK(budgeted.max_total_hinted_wait == 10s);
  CHECK(budgeted.stop == Stop::retry_budget);

  const Schedule timed = schedule_of({.attempts = 9, .retry_budget = 10s}, 3s);
  CHECK(timed.most_attempts == 3);
  CHECK(timed.stop == Stop::deadline);
}

TEST_CASE("the largest number of attempts is summed without being listed") {
  constexpr int most = std::numeric_limits<int>::max();
  const RetryPolicy policy{.attempts = most, .backoff = {.curve = Curve::fixed}};
  const Schedule endless = schedule_of(policy, {});
  CHECK(endless.waits.size() == Schedule::most_listed);
  CHECK(endless.most_attempts == most);
  CHECK(endless.max_total_wait == 1s * (most - 1));

  const Schedule timed = schedule_of(policy, 1h);
  CHECK(timed.most_attempts == 3'601);
  CHECK(timed.max_total_wait == 1h);
  CHECK(timed.stop == Stop::deadline);
}

TEST_CASE("under any policy a real run stays within its schedule") {
  Random random(6);
  for (int i = 0; i < 2'000; ++i) {
    RetryPolicy policy{.attempts = from_to(random, 1, 12), .backoff = any_backoff(random)};
    if (coin(random)) policy.retry_budget = random.between(0s, 30s);
    const Timeout total = coin(random) ? Timeout(random.between(0s, 30s)) : std::nullopt;
    const Schedule schedule = schedule_of(policy, total);

    RetryRun run(policy, true, expiry(TimePoint{}, total));
    Duration waited{0};
    for (std::size_t index = 0;; ++index) {
      const Decision decision = run.after_failure({.failed = true, .retryable = true},
                                                  {.now = TimePoint{waited}}, by_chance(random));
      if (decision.stop) break;
      REQUIRE(decision.wait >= schedule.waits.at(index).min);
      REQUIRE(decision.wait <= schedule.waits.at(index).max);
      waited += decision.wait;
    }
    REQUIRE(waited <= schedule.max_total_wait);
  }
}

}  // namespace
}  // namespace retry_proxy::test
