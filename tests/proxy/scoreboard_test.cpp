#include "proxy/telemetry/scoreboard.hpp"

#include <doctest/doctest.h>

#include "tests/support/fake_loop.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

struct ScoreBench {
  void attempt(const std::shared_ptr<EndpointMeter>& meter, std::string_view outcome, Duration takes,
               Sign sign = {200}) {
    Stint stint;
    stint.begin(meter, task);
    loop.advance(takes);
    if (outcome != "cancelled") stint.end(outcome, outcome == "server_error", true, loop.now(), sign);
  }
  Scoreboard::Score score() const { return board.read(name); }

  FakeLoop loop;
  Chore task{loop, [] {}};
  Scoreboard board;
  ReplicaName name{.address = "app:80", .ip = "192.0.2.1"};
  std::shared_ptr<EndpointMeter> here = board.meter_for(name, 0);
  std::shared_ptr<EndpointMeter> there = board.meter_for(name, 3);
};

TEST_CASE_FIXTURE(ScoreBench,
                  "an endpoint is failing since its first failure after any worker's last answer") {
  attempt(here, "server_error", 1s);
  attempt(there, "success", 1s);
  CHECK(!score().failing_since);
  attempt(there, "server_error", 1s);
  const TimePoint began = loop.now();
  attempt(there, "cancelled", 1s);
  attempt(there, "server_error", 1s);
  CHECK(score().failing_since == began);
  CHECK(score().counts.failures == 3);
  CHECK(score().counts.attempts.total() == 5);
  attempt(here, "other", 1s);
  CHECK(!score().failing_since);
}

TEST_CASE_FIXTURE(ScoreBench, "a cancelled attempt is unanswered, and has no reply time") {
  attempt(here, "success", 1s);
  attempt(here, "cancelled", 10ms);
  attempt(there, "cancelled", 5s);
  CHECK(score().counts.reply_time.sum == 1);
  CHECK(score().counts.replies == 1);
  CHECK(score().counts.unanswered == 2);
}

TEST_CASE_FIXTURE(ScoreBench, "the last failure is the latest of any worker") {
  attempt(there, "server_error", 1s, {500});
  attempt(here, "server_error", 1s, {503});
  attempt(there, "success", 1s);
  CHECK(score().counts.last_failure.status == 503);
}

TEST_CASE_FIXTURE(ScoreBench, "the time that a client takes over its body is not the endpoint's") {
  Stint stint;
  stint.begin(here, task);
  stint.set_delayed(true);
  loop.advance(10s);
  stint.set_delayed(false);
  loop.advance(1s);
  CHECK(score().in_flight == 1);
  stint.end("success", false, true, loop.now());
  CHECK(score().counts.reply_time.sum == 1);
  CHECK(score().in_flight == 0);
}

TEST_CASE_FIXTURE(ScoreBench, "counts go with their endpoint, however many addresses come and go") {
  attempt(here, "success", 1s);
  for (int i = 0; i < 1'000; ++i) attempt(board.meter_for({.ip = std::to_string(i)}, 0), "success", 1ms);
  CHECK(board.size() == 2);
  here.reset();
  CHECK(score().counts.attempts.total() == 1);
  there.reset();
  CHECK(score().counts.attempts.total() == 0);
}

}  // namespace
}  // namespace retry_proxy::testing
