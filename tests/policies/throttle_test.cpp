#include "policies/admission/throttle.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

constexpr TimePoint start{1h};

int take_all(Throttle& throttle, TimePoint now) {
  int taken = 0;
  while (throttle.try_retry(now)) ++taken;
  return taken;
}

TEST_CASE("with no requests the floor is the allowance of each window") {
  Throttle throttle({}, 1);
  CHECK(take_all(throttle, start) == 100);
  CHECK(take_all(throttle, start + 9s) == 0);
  CHECK(take_all(throttle, start + 10s) == 100);
}

TEST_CASE("requests of all lanes earn retries until they leave the window") {
  Throttle throttle({.ratio = 0.29, .min_per_second = 0}, 2);
  for (int i = 0; i < 100; ++i) throttle.count_request(i % 2, start);
  CHECK(take_all(throttle, start + 1s) == 29);
  for (int i = 0; i < 100; ++i) throttle.count_request(0, start + 2s);
  CHECK(take_all(throttle, start + 12s) == 0);
}

TEST_CASE("a request counted by a thread whose clock is just ahead still earns its share") {
  Throttle throttle({.ratio = 1, .min_per_second = 0}, 1);
  throttle.count_request(0, start);
  CHECK(take_all(throttle, start - 1ms) == 1);
}

TEST_CASE("under any traffic a dead upstream gets no more than the ratio and the floor") {
  Random random(4);
  for (int round = 0; round < 50; ++round) {
    const ThrottleSettings settings{.ratio = random.fraction(),
                                    .min_per_second = static_cast<double>(random.below(3)),
                                    .window = 1s * from_to(random, 1, 10)};
    Throttle throttle(settings, 3);
    constexpr int requests = 1'000;
    TimePoint now = start;
    int retries = 0;
    for (int i = 0; i < requests; ++i) {
      now += random.between(0ms, random.below(100) == 0 ? 5s : 20ms);
      throttle.count_request(random.below(3), now);
      retries += take_all(throttle, now);
    }
    const double seconds = std::chrono::duration<double>(now - start + settings.window).count();
    REQUIRE(retries <= settings.ratio * requests + settings.min_per_second * seconds);
    REQUIRE(retries >= settings.ratio * requests / 2 - 20);
  }
}

}  // namespace
}  // namespace retry_proxy::test
