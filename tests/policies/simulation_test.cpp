#include <cmath>

#include "policies/simulation/outage.hpp"
#include "policies/simulation/restart.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

using namespace simulation;

Contender built_in(std::string_view name) {
  const auto contenders = built_in_contenders();
  const auto found = std::ranges::find(contenders, name, &Contender::name);
  REQUIRE(found != contenders.end());
  return *found;
}

TEST_CASE("the outage gives policybook's published figures") {
  struct Row {
    std::string name;
    long successes;
    long peak_in_millionths;
  };
  for (const Row& row : std::vector<Row>{{"constant", 18, 144'155},
                                         {"exponential", 400, 150'830},
                                         {"full_jitter", 199, 25'532},
                                         {"equal_jitter", 302, 31'083},
                                         {"decorrelated_jitter", 258, 10'600},
                                         {"retry_after_aware", 996, 233'501}}) {
    CAPTURE(row.name);
    const Score score = play(Outage{}, built_in(row.name));
    CHECK(std::lround(score.success_rate() * 1e3) == row.successes);
    CHECK(std::lround(score.peak_retry_share() * 1e6) == row.peak_in_millionths);
  }
}

TEST_CASE("spreading the hint beats the best of them on both counts") {
  const Score score = play(Outage{}, built_in("retry_after_spread"));
  CHECK(score.success_rate() >= 0.996);
  CHECK(score.peak_retry_share() <= 0.007);
}

TEST_CASE("a policy that does not retry a 503, or has no time to, makes one attempt") {
  for (const Contender& contender : {Contender{.retry = {.retry_on = {{.kind = FailureKind::network}}}},
                                     Contender{.total_timeout = 1ms}}) {
    CHECK(play(Restart{}, contender).mean_attempts() == 1);
    CHECK(play(Outage{}, contender).p99_attempts() == 1);
  }
}

TEST_CASE("holding rides out a restart with a fraction of the attempts") {
  const Score backoff = play(Restart{}, built_in("exponential"));
  CHECK(backoff.mean_attempts() > 5);
  CHECK(backoff.last_success() > 8s);

  const Score hold = play(Restart{}, holding_contender());
  CHECK(hold.success_rate() == 1);
  CHECK(hold.mean_attempts() <= 1.1);
  CHECK(hold.last_success() <= 6500ms);
}

TEST_CASE("holding finds the capacity of small and large upstreams") {
  for (const int capacity : {1, 2, 5, 20, 65, 130}) {
    CAPTURE(capacity);
    const Score score = play(Restart{.capacity = capacity}, holding_contender());
    CHECK(score.success_rate() == 1);
    CHECK(score.mean_attempts() <= 1.25);
  }
}

// 2,000 requests a second for 12 s, the first of them an outage, at an upstream that can serve 2,500.
constexpr Restart busy{.requests = 24'000, .arrivals = 12s, .downtime = 1s};

TEST_CASE("arrivals at 80% of capacity do not keep the backlog from draining") {
  const Score score = play(busy, holding_contender());
  CHECK(score.success_rate() == 1);
  CHECK(score.mean_attempts() <= 1.1);
  // In the last three seconds each request goes straight through, once.
  for (std::size_t bucket = 900; bucket < 1'200; ++bucket) REQUIRE(score.attempts().at(bucket) == 20);
}

TEST_CASE("nor does an upstream that always fails a few requests") {
  Restart flaky = busy;
  flaky.requests /= 2;
  flaky.failure_rate = 0.1;
  const Score score = play(flaky, holding_contender());
  CHECK(score.success_rate() == 1);
  CHECK(score.last_success() < 13s);
}

TEST_CASE("an outage longer than max_hold ends the held requests, with only probes sent") {
  const Score score = play(Restart{.downtime = 1min}, holding_contender());
  CHECK(score.success_rate() == 0);
  CHECK(score.mean_attempts() < 0.2);
}

TEST_CASE("a dead upstream behind a throttle sees 1.2 times the requests, plus the floor") {
  Contender contender = built_in("constant");
  contender.retry.throttle = ThrottleSettings{};
  const double attempts = play(Restart{.downtime = 1min}, contender).mean_attempts() * 1'000;
  CHECK(attempts > 1'200);
  CHECK(attempts <= 1'300);
}

}  // namespace
}  // namespace retry_proxy::test
