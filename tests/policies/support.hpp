#pragma once

#include <doctest/doctest.h>

#include <string>
#include <utility>
#include <vector>

#include "policies/random.hpp"
#include "policies/retry/backoff.hpp"
#include "policies/retry/outcome.hpp"
#include "policies/text.hpp"

template <>
struct doctest::StringMaker<retry_proxy::Duration> {
  static String convert(retry_proxy::Duration duration) { return toString(duration.count()) + "ms"; }
};

namespace retry_proxy::test {

using namespace std::chrono_literals;

using Headers = std::vector<std::pair<std::string, std::string>>;

inline Evidence response(int status, Headers headers = {}, std::string_view body = {}) {
  Evidence evidence{.status = status, .reason_phrase = "Reason", .body = body};
  evidence.headers = [headers = std::move(headers)](std::string_view wanted) {
    std::vector<std::string_view> values;
    for (const auto& [name, value] : headers) {
      if (iequals(name, wanted)) values.emplace_back(value);
    }
    return values;
  };
  return evidence;
}

inline Draw by_chance(Random& random) {
  return [&random](Duration low, Duration high) { return random.between(low, high); };
}
inline bool coin(Random& random) { return random.below(2) == 0; }
inline int from_to(Random& random, int low, int high) {
  return low + static_cast<int>(random.below(high - low + 1));
}

inline Backoff any_backoff(Random& random) {
  return {.curve = static_cast<Curve>(random.below(5)),
          .initial_delay = random.between(0ms, 2s),
          .max_delay = random.between(0ms, 20s),
          .increment = random.between(0ms, 2s),
          .base = 1 + 3 * random.fraction(),
          .delays = {random.between(0ms, 30s), random.between(0ms, 30s)},
          .jitter = static_cast<Jitter>(random.below(5)),
          .jitter_factor = random.fraction()};
}

}  // namespace retry_proxy::test
