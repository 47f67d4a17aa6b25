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

  stage.run(5s, 100, 1);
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
  CHECK(stage.only_trouble().level == Level::over);
}

TEST_CASE("a run of failures that is older than the history keeps its start") {
  Stage stage;
  stage.add_route("shop");
  stage.endpoint().failing_since = Stage::start + 2s;
  stage.play(1h, [&] { stage.attempt(0, 5, 5); });
  CHECK(stage.only_trouble().since == Stage::start + 2s);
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
        "Cause: 3 attempts in a row failed. It has been ejected for 15 s. In all, 12 of 20 attempts failed.");
  CHECK(trouble.since == Stage::start + 30s);

  stage.endpoint(1).state = EndpointState::healthy;
  stage.endpoint(1).since = stage.now();
  stage.run(5s, 1, 0);
  trouble = stage.only_trouble();
  CHECK(trouble.level == Level::over);
  CHECK(trouble.detail == "12 of 20 attempts failed. It was ejected, and is back in service.");
}

TEST_CASE("an endpoint is slow beside its peers, or beside its own past") {
  Replicas replicas;
  replicas.run(1min, 2, 0, 60ms);
  CHECK(replicas.troubles().empty());
  replicas.run(1min, 2, 0, 900ms);
  CHECK(replicas.only_trouble().title == "Endpoint http://app1 is slow");
  CHECK(replicas.only_trouble().detail ==
        "Replies took 900 ms on average, where 20 ms is usual. It is not ejected.");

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
  CHECK(stage.only_trouble().title == "Endpoint http://app0 is silent");
  stage.attempt(0, 1);
  CHECK(stage.troubles().empty());
}

TEST_CASE("a spent quota is named once with its queue, whatever the number of routes that share it") {
  Stage stage;
  const RateLimitReading limit{
      .callers = 1,
      .queued = 12,
      .busiest = {{.queued = 12, .quotas = {{"requests", 100, 60, 1s}, {"tokens", 9'000, 400, 42s}}}}};
  for (const char* name : {"chat", "embeddings"}) {
    RouteReading& route = stage.add_route(name);
    route.rate_limit = limit;
    route.quotas = &limit;
  }
  const Trouble trouble = stage.only_trouble();
  CHECK(trouble.title == "Quota \"tokens\" of app is spent");
  CHECK(trouble.detail == "12 requests are waiting for it. 400 of 9000 are left, and it resets in 42 s.");
  CHECK(trouble.routes == std::vector<std::size_t>{0, 1});
}

TEST_CASE("problems come before notices, and those before what is over") {
  Stage stage;
  stage.add_route("was");
  stage.add_route("paused").is_paused = true;
  stage.add_route("is");
  stage.play(5s, [&] { stage.serve(10, 10); });
  stage.play(5s, [&] {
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
  stage.add_route("last").is_paused = true;
  CHECK(stage.troubles().size() == 101);
  CHECK(stage.troubles().at(2).kind == "paused");
}

}  // namespace
}  // namespace retry_proxy::status
