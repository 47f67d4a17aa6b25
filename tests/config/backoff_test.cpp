#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

Backoff backoff_of(const std::string& keys) { return route_with(keys).retry.backoff; }

TEST_CASE("the defaults are prodigy's") {
  const RetryPolicy policy = load("").routes.at(0).retry;
  CHECK(policy.attempts == 3);
  CHECK(policy.backoff.curve == Curve::exponential);
  CHECK(policy.backoff.base == 2);
  CHECK(policy.backoff.initial_delay == 1s);
  CHECK(policy.backoff.max_delay == 30s);
  CHECK(policy.backoff.jitter == Jitter::none);
  CHECK(policy.backoff.jitter_factor == 0.3);
  CHECK(policy.retry_on.size() == 4);
  CHECK(!policy.retry_budget);
}

TEST_CASE("a curve's parameters can be written by type, by key or by tag") {
  for (const std::string form :
       {"{type: linear, increment: 2s}", "{linear: {increment: 2s}}", "!linear {increment: 2s}",
        "!Linear {increment: {secs: 2, nanos: 0}}", "{Linear: {increment: 2s}}"}) {
    const Backoff backoff = backoff_of("backoff: " + form);
    CHECK(backoff.curve == Curve::linear);
    CHECK(backoff.increment == 2s);
  }
  CHECK(load("retry_config:\n  backoff: !exponential\n    base: 3\n").routes[0].retry.backoff.base == 3);
}

TEST_CASE("a curve with no parameters can be written in every form too") {
  for (const std::string form : {"fixed", "Constant", "!fixed", "!fixed {}", "{fixed: null}", "{fixed: {}}",
                                 "{type: FIXED}", "\n    fixed:"}) {
    CHECK(load("retry_config:\n  backoff: " + form).routes[0].retry.backoff.curve == Curve::fixed);
  }
}

TEST_CASE("prodigy's other spellings mean the same settings") {
  for (const std::string keys :
       {"initial_delay: 250ms", "initial_delay_ms: 250", "backoff: {fixed: {delay: 250ms}}",
        "backoff: {type: fibonacci, initial: 0.25s}", "initial_delay: 250ms, initial_delay_ms: 250"}) {
    CHECK(backoff_of(keys).initial_delay == 250ms);
  }
  CHECK(backoff_of("backoff: {exponential: {multiplier: 1.5}}").base == 1.5);
  CHECK(backoff_of("max_delay_ms: 5000").max_delay == 5s);
  CHECK(route_with("max_attempts: 7").retry.attempts == 7);
  CHECK(route_with("retry_budget_ms: 1500").retry.retry_budget == 1500ms);
  CHECK(load("retry_defaults: {attempts: 9}").routes[0].retry.attempts == 9);
}

TEST_CASE("two spellings that disagree are an error") {
  for (const std::string keys :
       {"attempts: 3, max_attempts: 4", "initial_delay: 1s, initial_delay_ms: 2",
        "initial_delay: 1s, backoff: {fixed: {delay: 2s}}", "max_delay: 9s, max_delay_ms: 9",
        "retry_budget: off, retry_budget_ms: 5", "backoff: {base: 2, multiplier: 3}",
        "backoff: full_jitter, jitter: equal", "backoff: retry_after_aware, retry_after: false",
        "backoff: retry_after_aware, retry_after: {spread: 0.5}"}) {
    check_refused("retry_config: {" + keys + "}", "disagrees with retry_config.");
  }
  check_refused("retry_config: {attempts: 2}\nretry_defaults: {attempts: 3}", "disagrees");
  CHECK(
      messages("retry_config: {attempts: 2, resume: on}\nretry_defaults: {resume: on, attempts: 2}").empty());
}

TEST_CASE("custom delays keep their order, and may be none") {
  CHECK(backoff_of("backoff: {custom: {delays: [5s, {secs: 1, nanos: 500000001}, 0]}}").delays ==
        std::vector<Duration>{5s, 1501ms, 0s});
  CHECK(backoff_of("backoff: {type: custom, delays: []}").curve == Curve::custom);
  check_refused("retry_config: {backoff: custom}", "needs its delays");
}

TEST_CASE("a parameter of another curve is refused, not ignored") {
  check_refused("retry_config: {backoff: {type: fixed, increment: 1s}}", "applies only to linear");
  check_refused("retry_config: {backoff: {linear: {multiplier: 2}}}", "applies only to exponential");
  check_refused("retry_config: {backoff: {delays: [1s]}}", "applies only to custom");
  check_refused("retry_config: {backoff: {linear: {type: fixed}}}", "already named");
}

TEST_CASE("policybook's names are exponential with a jitter") {
  CHECK(backoff_of("backoff: full_jitter").jitter == Jitter::full);
  CHECK(backoff_of("backoff: equal-jitter").jitter == Jitter::equal);
  CHECK(backoff_of("backoff: DecorrelatedJitter").jitter == Jitter::decorrelated);
  CHECK(described("retry_config: {backoff: retry_after_aware}") ==
        described("retry_config: {jitter: full, retry_after: {spread: 0}}"));
}

TEST_CASE("settings that do less than they seem to draw a warning") {
  check_warned("retry_config: {attempts: 0}", "0 acts as 1");
  CHECK(route_with("attempts: 0").retry.attempts == 1);
  check_warned("retry_config: {initial_delay: 1m}", "initial_delay (1m) is above max_delay (30s)");
  check_warned("retry_config: {jitter_factor: 0.5}", "no effect");
  check_warned("retry_config: {backoff: linear, jitter: decorrelated}", "no effect");
  check_warned("retry_config: {attempts: 1, hedge: true}", "no effect");
  check_warned("circuit_breaker: {max_hold: 1s}", "no effect");
  check_warned("circuit_breaker: {when_open: reject, max_held: 1}", "no effect");
}

}  // namespace
}  // namespace retry_proxy::config::testing
