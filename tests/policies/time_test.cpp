#include "policies/time.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

TEST_CASE("durations are read as people write them") {
  const std::vector<std::pair<std::string, Duration>> cases{{"0", 0ms},
                                                            {"500ms", 500ms},
                                                            {"1m30s", 90s},
                                                            {"2 min", 2min},
                                                            {" 1h 30m ", 90min},
                                                            {"5 seconds", 5s},
                                                            {"1.5s", 1500ms},
                                                            {"0.503s", 503ms},
                                                            {".5S", 500ms},
                                                            {"1ns", 1ms},
                                                            {"1500us", 2ms},
                                                            {"2days", 48h},
                                                            {"1w", 168h},
                                                            {"1M", 2'630'016s},
                                                            {"6m0s", 6min},
                                                            {"9999y", longest_duration},
                                                            {std::string(400, '9') + "s", longest_duration},
                                                            {"0." + std::string(400, '0') + "1s", 0ms}};
  for (const auto& example : cases) {
    CAPTURE(example.first);
    CHECK(parse_duration(example.first) == example.second);
  }
}

TEST_CASE("text that is no duration is refused") {
  for (const std::string text :
       {"", " ", "5", "s", "-1s", "+1s", "1e3s", "nans", "1.2.3s", ".s", "1s 2", "1 0s", "3 fortnights"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_duration(text));
  }
}

TEST_CASE("formatted durations are short and read back exactly") {
  CHECK(format_duration(0ms) == "0s");
  CHECK(format_duration(250ms) == "250ms");
  CHECK(format_duration(1500ms) == "1.5s");
  CHECK(format_duration(10s) == "10s");
  CHECK(format_duration(150s) == "2m30s");
  CHECK(format_duration(1h) == "1h");
  Random random(1);
  for (int i = 0; i < 2'000; ++i) {
    const Duration duration = random.between(0ms, longest_duration / (std::int64_t{1} << random.below(40)));
    REQUIRE(parse_duration(format_duration(duration)) == duration);
  }
}

}  // namespace
}  // namespace retry_proxy::test
