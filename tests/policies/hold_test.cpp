#include <numeric>

#include "tests/policies/target_bench.hpp"

namespace retry_proxy::test {
namespace {

using Numbers = std::vector<int>;

// An open circuit that holds requests 1 to `count`.
TargetBench holding(int count, const CircuitSettings& settings = holding_circuit_defaults) {
  TargetBench bench(settings);
  bench.fail_others(settings.failure_threshold);
  for (int number = 1; number <= count; ++number) REQUIRE(bench.held(number));
  return bench;
}

// The same just after request 1, the probe, has succeeded.
TargetBench recovering(int count) {
  TargetBench bench = holding(count);
  bench.now += 250ms;
  REQUIRE(bench.release() == Numbers{1});
  bench.succeed(1);
  return bench;
}

TEST_CASE("one held request at a time probes, and a failed probe is free") {
  TargetBench bench = holding(2);
  CHECK(bench.release().empty());
  for (const int probe : {1, 2, 1}) {
    REQUIRE(bench.next_release() == bench.now + 250ms);
    bench.now += 250ms;
    REQUIRE(bench.release() == Numbers{probe});
    CHECK(bench.release().empty());
    CHECK(bench.fail(probe));
    REQUIRE(bench.held(probe));
  }
}

TEST_CASE("probes prefer requests that may be resent") {
  TargetBench bench = holding(0);
  REQUIRE(bench.held(1, false));
  REQUIRE(bench.held(2));
  for (int failures = 0; failures <= 20; ++failures) {
    bench.now += 250ms;
    const int probe = failures < 20 ? 2 : 1;
    REQUIRE(bench.release() == Numbers{probe});
    bench.fail(probe);
    REQUIRE(bench.held(probe));
  }
}

TEST_CASE("a hanging probe delays the next by a second") {
  TargetBench bench = holding(5);
  bench.now += 250ms;
  REQUIRE(bench.release() == Numbers{1});
  CHECK(bench.next_release() == bench.now + 1s);
  bench.now += 1s;
  REQUIRE(bench.release() == Numbers{2});
  bench.succeed(2);
  CHECK(bench.release() == Numbers{3, 4});
}

TEST_CASE("the backlog leaves oldest first through a window that follows the upstream") {
  TargetBench bench = recovering(20);
  REQUIRE(bench.release() == Numbers{2, 3});
  for (const int number : {2, 3}) bench.succeed(number);
  REQUIRE(bench.release() == Numbers{4, 5, 6, 7});
  CHECK(bench.state() == CircuitState::half_open);

  CHECK_FALSE(bench.fail(7));
  bench.succeed(4);
  CHECK(bench.release().empty());
  bench.succeed(5);
  CHECK(bench.release() == Numbers{8});
}

TEST_CASE("the circuit closes once the backlog has been answered") {
  TargetBench bench = recovering(4);
  REQUIRE(bench.release() == Numbers{2, 3});
  bench.succeed(2);
  REQUIRE(bench.release() == Numbers{4});
  bench.succeed(3);
  CHECK(bench.state() == CircuitState::half_open);
  bench.succeed(4);
  CHECK(bench.is_calm());
}

TEST_CASE("an upstream that goes down again reopens the circuit after a few requests") {
  TargetBench bench = recovering(20);
  int failures = 0;
  for (Numbers released; !(released = bench.release()).empty();) {
    for (const int number : released) failures += bench.fail(number) ? 0 : 1;
  }
  CHECK(failures == 5);
  CHECK(bench.state() == CircuitState::open);
}

TEST_CASE("one hint pauses the whole route, and a later one extends the pause") {
  TargetBench bench(holding_circuit_defaults);
  for (const int number : {1, 2}) REQUIRE(bench.granted(number));
  CHECK_FALSE(bench.fail(1, 2s));
  CHECK(bench.held(3));
  CHECK(bench.next_release() == bench.now + 2s);

  bench.now += 1s;
  CHECK_FALSE(bench.fail(2, 2s));
  bench.now += 1999ms;
  CHECK(bench.release().empty());
  bench.now += 1ms;
  CHECK(bench.release() == Numbers{3});
}

TEST_CASE("a hint stands in for the timeout, even a shorter one") {
  TargetBench bench({.timeout = 30s, .hold = true});
  REQUIRE(bench.granted(1));
  bench.fail(1, 100ms);
  bench.now += 100ms;
  CHECK(bench.granted(2));
}

TEST_CASE("a request that always fails holds up nobody, and spends its attempts once others succeed") {
  TargetBench bench(holding_circuit_defaults);
  for (int attempt = 0; attempt < 5; ++attempt) {
    REQUIRE(bench.granted(1));
    bench.fail(1);
  }
  REQUIRE(bench.held(1));
  bench.now += 1ms;
  REQUIRE(bench.granted(2));
  Numbers others(50);
  std::iota(others.begin(), others.end(), 3);
  for (const int number : others) bench.admit(number);
  bench.succeed(2);
  REQUIRE(bench.release().size() == 51);
  for (const int number : others) bench.succeed(number);

  for (int attempt = 0; attempt < 20; ++attempt) {
    CHECK_FALSE(bench.fail(1));
    REQUIRE(bench.granted(1));
  }
  CHECK(bench.state() == CircuitState::closed);
}

TEST_CASE("a request that is always told to wait probes for free only until another succeeds") {
  TargetBench bench(holding_circuit_defaults);
  REQUIRE(bench.granted(1));
  bench.fail(1, 1s);
  const auto is_next_try_free = [&] {
    bench.now += 1s;
    REQUIRE(bench.granted(1));
    return bench.fail(1, 1s);
  };
  CHECK(is_next_try_free());
  bench.now += 1s;
  REQUIRE(bench.granted(2));
  bench.succeed(2);
  for (int attempt = 0; attempt < 3; ++attempt) CHECK_FALSE(is_next_try_free());
}

TEST_CASE("a target that takes over a backlog lets it out gradually") {
  TargetBench old = holding(10);
  TargetBench next({});
  next.target = std::make_unique<Target>();
  next.target->expect_backlog_of(*old.target);
  next.configure(holding_circuit_defaults);
  for (const int number : {1, 2}) CHECK(next.granted(number));
  for (const int number : {3, 4, 5}) CHECK(next.held(number));
  next.succeed(1);
  CHECK(next.release() == Numbers{3, 4});
}

TEST_CASE("max_held turns the rest away, and one that leaves makes room") {
  CircuitSettings settings = holding_circuit_defaults;
  settings.max_held = 2;
  TargetBench bench = holding(2, settings);
  CHECK(bench.rejected(3));
  bench.leave(1);
  CHECK(bench.held(4));
  bench.now += 250ms;
  CHECK(bench.release() == Numbers{2});
}

}  // namespace
}  // namespace retry_proxy::test
