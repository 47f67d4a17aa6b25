#include "tests/policies/crowd.hpp"

// What is told of a circuit's changes.
namespace retry_proxy::test {
namespace {

struct WatchedCrowd : Crowd {
  explicit WatchedCrowd(const CircuitSettings& settings) : Crowd(settings) {
    policy.attempts = 1;
    target.set_circuit_listener([this](CircuitState state, const std::string& why) {
      states.push_back(state);
      causes.push_back(why);
    });
    target.configure(settings, policy, now);
  }
  // The requests that are left report to the circuit as they are destroyed.
  ~WatchedCrowd() { target.set_circuit_listener({}); }
  void answer_with(int status) {
    upstream = [status](const auto&) { return Reply{status}; };
  }
  void send_some(int count) {
    for (int i = 0; i < count; ++i, pass(20ms)) send(tenant(i));
  }

  std::vector<CircuitState> states;
  std::vector<std::string> causes;
};

TEST_CASE("each change of a rejecting circuit is told once, with its cause") {
  WatchedCrowd crowd(CircuitSettings{});
  crowd.answer_with(503);
  crowd.send_some(4);
  CHECK(crowd.states.empty());
  crowd.send_some(10);
  REQUIRE(crowd.states == std::vector{CircuitState::open});
  CHECK(crowd.causes[0] ==
        "5 attempts in a row failed, the last with status 503; requests are refused for 30s");
  const TimePoint opened = crowd.target.circuit_history().opened.value();
  CHECK(crowd.target.review_circuit(crowd.now) == opened + 30s);

  crowd.pass(30s);
  CHECK(crowd.target.review_circuit(crowd.now) == never);
  // Another thread may have read its clock before the timeout passed.
  crowd.target.review_circuit(opened + 29s);
  REQUIRE(crowd.states == std::vector{CircuitState::open, CircuitState::half_open});
  crowd.send_some(1);
  CHECK(crowd.causes.back() == "a trial request failed with status 503; requests are refused for 30s");

  crowd.answer_with(200);
  crowd.pass(30s);
  crowd.send_some(10);
  CHECK(crowd.states == std::vector{CircuitState::open, CircuitState::half_open, CircuitState::open,
                                    CircuitState::half_open, CircuitState::closed});
  CHECK(crowd.causes.back().starts_with("3 attempts in a row succeeded; it was open for 1m0."));
  CHECK(crowd.target.circuit_history().openings == 1);
  CHECK(crowd.target.circuit_history().cause == crowd.causes[0]);
}

TEST_CASE("the failed probes of a holding circuit are no change") {
  WatchedCrowd crowd(holding_circuit_defaults);
  crowd.answer_with(0);
  crowd.send_some(10);
  crowd.pass(20s);
  REQUIRE(crowd.states == std::vector{CircuitState::open});
  CHECK(crowd.causes[0] == "5 attempts in a row failed, the last with connection refused; requests are held");
  crowd.answer_with(200);
  crowd.pass(5s);
  CHECK(crowd.states == std::vector{CircuitState::open, CircuitState::half_open, CircuitState::closed});
  CHECK(crowd.causes.back().find("succeeded; it was open for 20.") != std::string::npos);
}

TEST_CASE("the end of a pause is no opening, unless the service has not come back") {
  for (const int status : {200, 0}) {
    WatchedCrowd crowd(holding_circuit_defaults);
    crowd.answer_with(status);
    crowd.target.set_paused(true, crowd.now);
    crowd.send_some(5);
    CHECK(crowd.states.empty());
    crowd.target.set_paused(false, crowd.now);
    crowd.pass(1min);
    CHECK(crowd.states ==
          std::vector{CircuitState::half_open, status == 0 ? CircuitState::open : CircuitState::closed});
    CHECK(crowd.target.circuit_history().openings == (status == 0 ? 1 : 0));
  }
}

TEST_CASE("a circuit that a reload turns off or leaves behind is told to be closed") {
  WatchedCrowd crowd(CircuitSettings{});
  crowd.answer_with(503);
  crowd.send_some(5);
  SUBCASE("off") { crowd.target.configure(std::nullopt, crowd.policy, crowd.now); }
  SUBCASE("left behind") { crowd.target.retire_circuit("it is gone", crowd.now); }
  crowd.pass(1min);
  crowd.send_some(5);
  CHECK(crowd.states == std::vector{CircuitState::open, CircuitState::closed});
}

TEST_CASE("whatever happens, the last state told is the circuit's own") {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    WatchedCrowd crowd(CircuitSettings{.timeout = 200ms, .hold = coin(random)});
    for (int step = 0; step < 30; ++step) {
      crowd.answer_with(std::array{0, 200, 503}[random.below(3)]);
      if (random.below(8) == 0) crowd.target.set_paused(!crowd.target.is_paused(), crowd.now);
      if (random.below(8) == 0)
        crowd.target.configure(CircuitSettings{.timeout = 200ms, .hold = coin(random)}, crowd.policy,
                               crowd.now);
      crowd.send_some(from_to(random, 1, 12));
      crowd.target.review_circuit(crowd.now);
      const bool is_told_closed = crowd.states.empty() || crowd.states.back() == CircuitState::closed;
      REQUIRE(is_told_closed == (crowd.target.circuit_state(crowd.now) == CircuitState::closed));
    }
    crowd.target.set_paused(false, crowd.now);
    crowd.pass(1min);
    CHECK(!crowd.states.empty());
    CHECK(std::ranges::adjacent_find(crowd.states) == crowd.states.end());
  }
}

}  // namespace
}  // namespace retry_proxy::test
