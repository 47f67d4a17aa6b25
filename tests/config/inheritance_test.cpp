#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

Route heir(const std::string& top, const std::string& route) {
  return load("{" + top + ", routes: [{" + route + "}]}").routes.at(0);
}

RetryPolicy heir_policy(const std::string& top, const std::string& route) {
  return heir("retry_config: {" + top + "}", "retry_config: {" + route + "}").retry;
}

TEST_CASE("a route changes only the keys it names") {
  const auto policy = heir_policy("attempts: 5, initial_delay: 2s, retry_on: [timeout], idempotent: true",
                                  "max_attempts: 7, initial_delay: ~");
  CHECK(policy.attempts == 7);
  CHECK(policy.backoff.initial_delay == 2s);
  CHECK(policy.retry_on.size() == 1);
  CHECK(policy.idempotent);
  const auto timeouts =
      heir("timeouts: {connect: 1s, total: 9s}", "timeouts: {idle: off, total: off}").timeouts;
  CHECK(timeouts.connect == 1s);
  CHECK(timeouts.attempt == 5min);
  CHECK(!timeouts.idle);
  CHECK(!timeouts.total);
}

TEST_CASE("one route's changes do not reach the next") {
  const auto routes =
      load("upstream: a:1\nroutes: [{match: {path: /a}, retry_config: {attempts: 9}}, {name: b}]").routes;
  CHECK(routes.at(1).retry.attempts == 3);
  CHECK(routes.at(2).retry.attempts == 3);
}

TEST_CASE("nested maps are inherited key by key too") {
  const auto policy = heir_policy(
      "throttle: {ratio: 0.5}, hedge: {max: 2}, retry_after: {over_max: give_up, headers: X-Wait}",
      "throttle: {window: 1s}, hedge: {after: 9ms}, retry_after: {spread: 1}");
  CHECK(policy.throttle == ThrottleSettings{0.5, 10, 1s});
  CHECK((policy.hedge->max == 2 && policy.hedge->after == 9ms));
  CHECK((policy.retry_after.give_up_over_max && policy.retry_after.spread == 1));
  CHECK(policy.retry_after.headers == std::vector<std::string>{"X-Wait"});
}

TEST_CASE("a route can switch off what it inherits") {
  const auto route = heir(
      "circuit_breaker: true, retry_config: {throttle: on, hedge: {}, retry_budget: 1m, retry_on: 409, "
      "retry_unless: 503, on_failure: continue}",
      "circuit_breaker: off, retry_config: {throttle: false, hedge: no, retry_budget: none, retry_on: [], "
      "retry_unless: [], retry_after: false, on_failure: stop}");
  CHECK(!route.circuit_breaker);
  CHECK(!route.retry.throttle);
  CHECK(!route.retry.hedge);
  CHECK(!route.retry.retry_budget);
  CHECK(!route.retry.retry_after.enabled);
  CHECK(route.retry.retry_on.size() == 4);
  CHECK(route.retry.retry_unless.empty());
  CHECK(std::holds_alternative<StopOnFailure>(route.on_failure));
}

TEST_CASE("naming a backoff drops the inherited one's parameters and implied settings") {
  CHECK(heir_policy("backoff: {exponential: {base: 3}}", "backoff: exponential").backoff.base == 2);
  CHECK(heir_policy("backoff: linear", "backoff: {increment: 3s}").backoff.curve == Curve::linear);
  CHECK(heir_policy("backoff: full_jitter", "attempts: 2").backoff.jitter == Jitter::full);
  CHECK(heir_policy("backoff: full_jitter", "backoff: fixed").backoff.jitter == Jitter::none);
  CHECK(heir_policy("backoff: retry_after_aware", "backoff: fixed").retry_after.spread == 0.2);
  CHECK(heir_policy("jitter: full", "backoff: fixed").backoff.jitter == Jitter::full);
  CHECK(heir_policy("jitter: true", "backoff: equal_jitter").backoff.jitter == Jitter::equal);
}

TEST_CASE("the breaker's defaults follow when_open, but what was written stays") {
  CHECK(load("circuit_breaker: true").routes[0].circuit_breaker == CircuitSettings{});
  const auto holding =
      heir("circuit_breaker: {failure_threshold: 2}", "circuit_breaker: {when_open: hold}").circuit_breaker;
  CHECK(holding ==
        CircuitSettings{.failure_threshold = 2, .timeout = 250ms, .half_open_requests = 1, .hold = true});
  CHECK(heir("circuit_breaker: {when_open: hold}", "circuit_breaker: {when_open: reject}").circuit_breaker ==
        CircuitSettings{});
  CHECK(heir("circuit_breaker: {timeout: 30s}", "circuit_breaker: {when_open: hold}")
            .circuit_breaker->timeout == 30s);
}

TEST_CASE("credentials follow a route only while it keeps the URL") {
  const std::string top = "upstream: {url: 'a:1', headers: {Key: k, Other: o}}";
  CHECK(heir(top, "upstream: 'b:1'").upstream->headers.empty());
  CHECK(heir(top, "upstream: {url: 'b:1'}").upstream->headers.empty());
  const auto changed = heir(top, "upstream: {headers: {other: null}}").upstream;
  CHECK(changed->endpoints.at(0).url == "http://a:1");
  REQUIRE(changed->headers.size() == 2);
  CHECK(changed->headers[0].value == "k");
  CHECK(!changed->headers[1].value);
}

}  // namespace
}  // namespace retry_proxy::config::testing
