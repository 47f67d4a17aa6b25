#include "policies/admission/pause.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

void hint(Pause& pause, TimePoint now, Duration wait) {
  CHECK_FALSE(pause.on_report({}, {AttemptReport::Kind::failure, wait}, {now}));
}

TEST_CASE("a pause lasts until the latest time that any hint names") {
  const TimePoint start{1h};
  Pause pause;
  REQUIRE(pause.configure({holding_circuit_defaults}));
  CHECK(pause.is_calm(start));
  hint(pause, start, 5s);
  hint(pause, start + 1s, 1s);
  CHECK(pause.turn_of({}) == start + 5s);
  hint(pause, start + 4s, 2s);
  CHECK(pause.turn_of({}) == start + 6s);
  CHECK_FALSE(pause.is_calm(start + 5999ms));
  CHECK(pause.is_calm(start + 6s));
}

TEST_CASE("a pause outlives new settings, but not its breaker") {
  const TimePoint start{1h};
  Pause pause;
  pause.configure({holding_circuit_defaults});
  hint(pause, start, 5s);
  CHECK(pause.configure({CircuitSettings{.hold = true, .max_hold = 1s}})->max_wait == 1s);
  CHECK(pause.turn_of({}) == start + 5s);
  CHECK_FALSE(pause.configure({}));
  pause.configure({holding_circuit_defaults});
  CHECK(pause.is_calm(start));
}

}  // namespace
}  // namespace retry_proxy::test
