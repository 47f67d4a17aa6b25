#include <random>

#include "tests/status/stage.hpp"

namespace retry_proxy::status {
namespace {

using Level = Trouble::Level;

struct Replicas : Stage {
  Replicas() {
    add_upstream("app", 3);
    add_route("shop");
  }
  // The second is the odd one.
  void run(Duration time, int attempts, int failed, Duration each = 20ms) {
    play(time, [&] {
      attempt(0, 100);
      attempt(1, attempts, failed, each);
      attempt(2, 100);
    });
  }
};

TEST_CASE("an endpoint that fails a share is named with its start, and stays listed once it is well") {
  Replicas stage;
  stage.run(1min, 100, 1);
  CHECK(stage.troubles().empty());
  stage.run(2min, 100, 20);
  Trouble trouble = stage.only_trouble();
  CHECK(trouble.title == "Endpoint http://app1 is failing");
  CHECK(trouble.detail == "480 of 2400 attempts failed. It is not ejected.");
  CHECK(trouble.since == Stage::start + 1min);

  stage.run(15s, 100, 1);
  trouble = stage.only_trouble();
  CHECK(trouble.level == Level::over);
  CHECK(trouble.until == Stage::start + 3min);
  stage.run(10min, 100, 0);
  CHECK(stage.troubles().empty());
}

TEST_CASE("the only endpoint is failing until its traffic shows otherwise, however little that is") {
  Stage stage;
  stage.add_route("shop");
  stage.play(1min);
  stage.endpoint().failing_since = stage.now();
  for (int i = 0; i < 3; ++i) {
    stage.attempt(0, 1, 1);
    stage.play(2min);
  }
  const Trouble trouble = stage.only_trouble();
  CHECK(trouble.level == Level::problem);
  CHECK(trouble.detail == "3 of 3 attempts failed. As the only endpoint, it is never ejected.");
  CHECK(trouble.since == Stage::start + 1min);
  stage.attempt(0, 1);
  stage.endpoint().failing_since.reset();
  stage.play(5s);
  CHECK(stage.only_trouble().level == Level::over);
}

TEST_CASE("a run of failures that is older than the history keeps its start") {
  Stage stage;
  stage.add_route("shop");
  stage.endpoint().failing_since = Stage::start + 2s;
  stage.play(1h, [&] { stage.attempt(0, 5, 5); });
  CHECK(stage.only_trouble().since == Stage::start);
}

TEST_CASE("rare failures are seldom trouble, and hide no outage") {
  std::mt19937 random(7);
  int alarms = 0;
  for (const int attempts : {1, 10, 100, 1'000}) {
    for (int trial = 0; trial < 10; ++trial) {
      Stage stage;
      stage.add_route("shop");
      std::binomial_distribution failures(attempts, 0.002);
      stage.play(9min, [&] { stage.attempt(0, attempts, failures(random)); });
      alarms += static_cast<int>(stage.troubles().size());
      stage.play(15s, [&] { stage.attempt(0, attempts, attempts); });
      CHECK(stage.only_trouble().level == Level::problem);
      CHECK(stage.now() - *stage.only_trouble().since <= 40s);
    }
  }
  CHECK(alarms <= 1);
}

TEST_CASE("an ejected endpoint has the start of its failures, and its return is told") {
  Replicas stage;
  stage.run(30s, 100, 0);
  stage.run(10s, 10, 6);
  stage.endpoint(1).state = EndpointState::ejected;
  stage.endpoint(1).since = stage.now();
  stage.endpoint(1).cause = "3 attempts in a row failed";
  stage.endpoint(1).ejections = 1;
  stage.run(15s, 0, 0);
  Trouble trouble = stage.only_trouble();
  CHECK(trouble.title == "Endpoint http://app1 is ejected");
  CHECK(trouble.detail ==
        "Cause: 3 attempts in a row failed. It has been ejected for 15 s. 12 of 20 attempts failed.");
  CHECK(trouble.since == Stage::start + 30s);

  stage.endpoint(1).state = EndpointState::healthy;
  stage.endpoint(1).since = stage.now();
  stage.run(5s, 1, 0);
  trouble = stage.only_trouble();
  CHECK(trouble.level == Level::over);
  CHECK(trouble.detail == "12 of 20 attempts failed. It was ejected.");
}

TEST_CASE("an endpoint is slow beside its peers, or beside its own past") {
  Replicas replicas;
  replicas.run(1min, 2, 0, 60ms);
  CHECK(replicas.troubles().empty());
  replicas.endpoint(1).lags = true;
  replicas.run(1min, 2, 0, 900ms);
  CHECK(replicas.only_trouble().title == "Endpoint http://app1 is slow");
  CHECK(replicas.only_trouble().detail ==
        "Replies took 900 ms on average, where about 20 ms is usual. It is not ejected.");

  Stage alone;
  alone.add_route("llm");
  alone.play(4min, [&] { alone.attempt(0, 10, 0, 2s); });
  CHECK(alone.troubles().empty());
  alone.play(3min, [&] { alone.attempt(0, 10, 0, 9s); });
  CHECK(alone.only_trouble().kind == "slow");
  CHECK(alone.only_trouble().since == Stage::start + 4min);
}

TEST_CASE("an endpoint that hangs is named before any attempt has timed out") {
  Stage stage;
  stage.add_route("shop");
  stage.endpoint().in_flight = 7;
  stage.play(1min, [&] { stage.attempt(0, 10); });
  CHECK(stage.troubles().empty());
  stage.play(15s);
  CHECK(stage.only_trouble().title == "Endpoint http://app0 is not answering");
  CHECK(stage.only_trouble().level == Level::problem);
  stage.attempt(0, 1);
  CHECK(stage.only_trouble().title == "Endpoint http://app0 was not answering");
}

TEST_CASE("a hang from the start is a notice once it is longer than a long poll") {
  Stage stage;
  stage.add_route("shop");
  stage.endpoint().in_flight = 7;
  stage.play(1min);
  CHECK(stage.troubles().empty());
  stage.play(10s);
  CHECK(stage.only_trouble().detail.starts_with("It answered none of 7 attempts: 0 given up, 7 waiting."));
}

TEST_CASE("slow requests that join or follow quick ones do not make their endpoint slow") {
  Stage joined;
  joined.add_route("shop");
  joined.play(5min, [&] { joined.attempt(0, 5); });
  joined.play(2min, [&] {
    joined.attempt(0, 5);
    joined.attempt(0, 200, 0, 2s);
  });
  CHECK(joined.troubles().empty());

  Stage polled;
  polled.add_route("shop");
  polled.endpoint().in_flight = 40;
  polled.play(10s, [&] { polled.attempt(0, 100); });
  for (int i = 0; i < 20; ++i) {
    polled.play(20s);
    polled.play(5s, [&] { polled.attempt(0, 40, 0, 25s); });
  }
  CHECK(polled.troubles().empty());
}

TEST_CASE("what is over keeps its figures for ten minutes, whatever follows") {
  Replicas stage;
  stage.run(1min, 100, 0);
  stage.endpoint(1).lags = true;
  stage.run(2min, 100, 0, 1s);
  stage.run(20s, 100, 0);
  const Trouble first = stage.only_trouble();
  REQUIRE(first.until == Stage::start + 3min);
  for (int i = 0; i < 9; ++i) {
    stage.run(30s, 100, i % 2 * 50, 3s);
    stage.run(30s, 100, 0, 70ms);
    const auto troubles = stage.troubles();
    CHECK(std::ranges::count_if(troubles, [&](const Trouble& trouble) {
            return trouble.detail == first.detail && trouble.since == first.since &&
                   trouble.until == first.until;
          }) == 1);
  }
  stage.run(10min, 100, 0);
  CHECK(stage.troubles().empty());
}

TEST_CASE("a failing endpoint's trouble says how it fails") {
  const auto told = [](Sign sign) {
    Stage stage;
    stage.add_route("shop");
    stage.attempt(0, 3, 3);
    stage.endpoint().counts.last_failure = sign;
    const Trouble trouble = stage.only_trouble();
    return trouble.title + ": " + trouble.detail.substr(0, trouble.detail.find('.'));
  };
  CHECK(told({503}) == "Endpoint http://app0 is failing: 3 of 3 attempts failed, the last with status 503");
  CHECK(told({429}) ==
        "Endpoint http://app0 is rate limiting: 3 of 3 attempts failed, the last with status 429");
  CHECK(told({200, 14}).ends_with("the last with gRPC status UNAVAILABLE"));
  CHECK(told({.fault = Fault::refused}).ends_with("the last with connection refused"));
}

TEST_CASE("a queue has a start, and is still listed once it has gone") {
  Stage stage;
  stage.add_route("shop").concurrency = {.limit = 1, .in_flight = 1};
  stage.play(1min, [&] {
    stage.serve(100);
    stage.counts().waited.queue += 100 * 20ms;
  });
  CHECK(stage.troubles().empty());
  stage.readings.routes[0].concurrency->queued = 8;
  stage.play(30s);
  CHECK(stage.only_trouble().title == "Upstream app is at its concurrency limit");
  CHECK(stage.only_trouble().since == Stage::start + 1min);
  stage.readings.routes[0].concurrency->queued = 0;
  stage.play(5min);
  CHECK(stage.only_trouble().title == "Requests waited for room at app");
  CHECK(stage.only_trouble().detail == "The longest queue seen had 8 requests.");
  CHECK(stage.only_trouble().until == Stage::start + 90s);
  stage.play(5min);
  CHECK(stage.troubles().empty());
}

TEST_CASE("a wait for a quota that came and went between two looks is listed") {
  Stage stage;
  const RateLimitReading limit;
  RouteReading& route = stage.add_route("shop");
  route.rate_limit = limit;
  route.quotas = &limit;
  stage.serve(10);
  stage.counts().waited.quota += 20s;
  stage.play(1min);
  CHECK(stage.only_trouble().title == "Requests waited for the rate limit of app");
  CHECK(stage.only_trouble().detail == "The waits add up to 20 s.");
}

TEST_CASE("a spent quota is named once with its queue, whatever the number of routes that share it") {
  Stage stage;
  const RateLimitReading limit{
      .callers = 1,
      .queued = 12,
      .busiest = {{.queued = 12, .quotas = {{"requests", 100, 60, 1s}, {"tokens", 9'000, 400, 42s, true}}}}};
  for (const char* name : {"chat", "embeddings"}) {
    RouteReading& route = stage.add_route(name);
    route.rate_limit = limit;
    route.quotas = &limit;
  }
  const Trouble trouble = stage.only_trouble();
  CHECK(trouble.title == "Quota \"tokens\" of app is spent");
  CHECK(trouble.detail ==
        "12 requests are waiting for it. 400 of 9000 are left, too few to send more, and it resets in 42 s.");
  CHECK(trouble.routes == std::vector<std::size_t>{0, 1});
}

TEST_CASE("problems come before notices, and those before what is over") {
  Stage stage;
  stage.add_route("was");
  stage.add_route("paused").is_paused = true;
  stage.add_route("is");
  stage.play(5s, [&] { stage.serve(10, 10); });
  stage.play(15s, [&] {
    stage.serve(10);
    stage.serve(10, 5, 20ms, 2);
  });
  std::vector<std::string> titles;
  for (const Trouble& trouble : stage.troubles()) titles.push_back(trouble.title);
  CHECK(titles == std::vector<std::string>{"Route is is failing requests", "Route paused is paused",
                                           "Route was was failing requests"});
}

TEST_CASE("many troubles of one kind do not bury another") {
  Stage stage;
  for (std::size_t i = 0; i < 100; ++i) {
    stage.add_route("r" + std::to_string(i));
    stage.serve(5, 5, 20ms, i);
  }
  stage.add_route("paused").is_paused = true;
  RouteReading& last = stage.add_route("last");
  last.circuit = CircuitState::open;
  last.circuit_opened = stage.now();
  CHECK(stage.troubles().size() == 102);
  CHECK(stage.troubles().at(2).kind == "circuit");
  CHECK(stage.troubles().back().kind == "paused");
}

}  // namespace
}  // namespace retry_proxy::status
