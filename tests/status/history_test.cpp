#include "tests/status/stage.hpp"

namespace retry_proxy::status {
namespace {

std::uint64_t recent(Stage& stage, Count count, std::size_t route = 0) {
  return sum_up(stage.scene().chronicle.of(stage.readings.routes.at(route))).counts[count];
}

TEST_CASE("history sums the last ten minutes and forgets what is older") {
  Stage stage;
  stage.add_route("shop");
  stage.play(5s, [&] { stage.serve(100, 7); });
  stage.play(9min + 50s);
  CHECK(recent(stage, Count::all) == 100);
  CHECK(recent(stage, Count::failed) == 7);
  stage.play(5s);
  CHECK(stage.chronicle.of(stage.readings.routes[0]).empty());
  CHECK(stage.chronicle.of_process().empty());
  stage.serve(3);
  CHECK(recent(stage, Count::all) == 3);
}

TEST_CASE("a busy route keeps a bounded history, and an idle one none") {
  Stage stage;
  stage.add_route("busy");
  stage.add_route("idle");
  stage.play(1h, [&] { stage.serve(10); });
  stage.serve(10);
  CHECK(stage.scene().chronicle.of(stage.readings.routes[0]).size_bytes() <= 6 * 1024);
  CHECK(recent(stage, Count::all) == 10 * steps_kept);
  CHECK(stage.chronicle.of(stage.readings.routes[1]).empty());
}

TEST_CASE("looking at the history within a step counts nothing twice") {
  Stage stage;
  stage.add_route("shop");
  for (std::uint64_t second = 1; second <= 23; ++second) {
    stage.serve(2);
    stage.readings.uptime += 1s;
    CHECK(recent(stage, Count::all) == 2 * second);
    CHECK(sum_up(stage.chronicle.of_process()).counts[Count::all] == 2 * second);
  }
  CHECK(stage.chronicle.of_process().front().counts[Count::all] == 10);
}

TEST_CASE("history follows its route through a reload, and the process keeps that of a removed one") {
  Stage stage;
  stage.add_route("removed");
  stage.add_route("moved");
  stage.play(10s, [&] {
    stage.serve(1);
    stage.serve(50, 0, 20ms, 1);
  });
  stage.readings.routes.erase(stage.readings.routes.begin());
  stage.add_route("removed");
  stage.play(5s, [&] { stage.serve(4, 0, 20ms, 1); });
  CHECK(recent(stage, Count::all, 0) == 100);
  CHECK(recent(stage, Count::all, 1) == 4);
  CHECK(sum_up(stage.chronicle.of_process()).counts[Count::all] == 106);
}

TEST_CASE("an endpoint's history outlasts a new name for its upstream and counts that start again") {
  Stage stage;
  stage.add_route("shop");
  stage.play(5s, [&] { stage.attempt(0, 100); });
  stage.readings.upstreams[0].name = "app and 1 more";
  stage.endpoint().counts = {};
  stage.play(5s, [&] { stage.attempt(0, 3); });
  const auto& past = stage.chronicle.of("app and 1 more", stage.endpoint());
  CHECK(sum_up(past.history.slices()).counts[Count::all] == 103);
}

TEST_CASE("each step has its own latency, and the mean of all weighs them by their requests") {
  Stage stage;
  stage.add_route("shop");
  stage.play(5s, [&] {
    stage.serve(90, 0, 20ms);
    stage.serve(10, 0, 2s);
  });
  stage.play(5s, [&] { stage.serve(300, 0, 40ms); });
  const auto slices = stage.chronicle.of_process();
  CHECK(slices[0].mean == doctest::Approx(0.218));
  CHECK(slices[0].p95 == doctest::Approx(1.955));
  CHECK(slices[1].mean == doctest::Approx(0.04));
  CHECK(*sum_up(slices).mean == doctest::Approx(0.0845));
}

TEST_CASE("p95 is never above the longest time") {
  for (const Duration longest : {2ms, 11ms, 101ms, 1'100ms, 31'000ms, 90'000ms}) {
    for (const int quick : {0, 1, 10, 1'000}) {
      Stage stage;
      stage.add_route("shop");
      stage.serve(quick, 0, longest / 2);
      stage.serve(5, 0, longest);
      const double p95 = stage.scene().chronicle.of_process()[0].p95;
      CHECK(p95 <= 1.0001 * Seconds(longest).count());
      CHECK(p95 >= Seconds(longest / 2).count() / 3);
    }
  }
}

}  // namespace
}  // namespace retry_proxy::status
