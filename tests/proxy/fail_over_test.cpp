#include "tests/proxy/two_providers.hpp"

// What fail_over_on and fail_over_after do with one request.
namespace retry_proxy::testing {

TEST_CASE("a failure in fail_over_on goes to on_failure unretried, whatever else says") {
  const std::vector<std::tuple<std::string, int, Headers>> cases{
      {on_empty_account, 429, {{"Retry-After", "20"}}},
      {on_empty_account, 429, {{"X-Should-Retry", "false"}}},
      {std::string(on_empty_account) + ", retry_unless: [429]", 429, {}},
      {"fail_over_on: 402", 402, {}},
      {"fail_over_on: [{status: 200, pattern: insufficient_quota}]", 200, {}}};
  for (const auto& [keys, status, headers] : cases) {
    CAPTURE(keys);
    Rig rig(two_providers(keys));
    const Client& client = rig.request("GET", "/", {{"Authorization", "for the first"}});
    rig.respond(status, empty_account, headers);
    REQUIRE(rig.fallback.calls.size() == 1);
    CHECK(rig.fallback.calls[0].header("Authorization").empty());
    rig.fallback.calls[0].respond(201);
    CHECK(rig.calls() == 1);
    CHECK(client.status() == 201);
    CHECK(client.header("X-Retry-Stop") == "not_retryable");
    CHECK(rig.counts().fail_overs.total() == 1);
  }
}

TEST_CASE("any other failure is retried as before") {
  Rig rig(two_providers(on_empty_account));
  rig.request();
  rig.respond(429, "slow down");
  rig.advance(1s);
  CHECK(rig.calls() == 2);
  CHECK(rig.fallback.calls.empty());
}

TEST_CASE("failing over never repeats an effect") {
  const Headers key{{"Idempotency-Key", "k"}};
  Rig rig(two_providers("fail_over_on: [429, 402], hedge: {after: 2s}"));
  const Client& client = rig.request("POST", "/", key);
  SUBCASE("the failure itself may have had it") { rig.respond(402); }
  SUBCASE("an earlier attempt may have") {
    rig.respond(500);
    rig.advance(1s);
    rig.respond(429);
  }
  SUBCASE("a rival is still at work") {
    rig.advance(2s);
    rig.respond(429);
    rig.upstream.calls[0].respond(201);
    rig.settle();
    CHECK(client.status() == 201);
  }
  CHECK(client.status() != 0);
  CHECK(rig.fallback.calls.empty());
}

TEST_CASE("fail_over_after bounds the waits of every kind") {
  SUBCASE("backoff, where a wait that would pass it is not begun") {
    Rig rig(two_providers("fail_over_after: 2500ms"));
    rig.request();
    CHECK(time_to_second(rig) == 2s);
  }
  SUBCASE("hold") {
    Rig rig(two_providers("fail_over_after: 2500ms") +
            "circuit_breaker: {when_open: hold, failure_threshold: 1}");
    rig.request();
    const Duration took = time_to_second(rig);
    CHECK((took > 2200ms && took <= 2500ms));
  }
  SUBCASE("a hint, and the pause that it brings") {
    Rig rig(two_providers("fail_over_after: 2s") + "circuit_breaker: {when_open: hold}");
    rig.request();
    rig.respond(429, "", {{"Retry-After", "10"}});
    rig.request("POST");
    CHECK(rig.fallback.calls.size() == 2);
  }
  SUBCASE("a slot") {
    Rig rig("upstream: {url: http://app, concurrency: {limit: 1, max_wait: 1m}}\n" +
            two_providers("fail_over_after: 2s"));
    rig.request();
    rig.request();
    rig.advance(1999ms);
    CHECK(rig.fallback.calls.empty());
    rig.advance(1ms);
    CHECK(rig.fallback.calls.size() == 1);
  }
  SUBCASE("a turn") {
    Rig rig("upstream: {url: http://app, rate_limit: 1/s}\n" + two_providers("fail_over_after: 2500ms"));
    for (int i = 0; i < 10; ++i) rig.request();
    CHECK(rig.fallback.calls.size() == 7);
    rig.advance(3s);
    CHECK(rig.calls() == 3);
  }
}

TEST_CASE("the time that attempts take is no part of fail_over_after") {
  Rig rig(two_providers("fail_over_after: 1s"));
  rig.request();
  rig.advance(20s);
  rig.respond(503);
  rig.advance(1s);
  CHECK((rig.calls() == 2 && rig.fallback.calls.empty()));
}

TEST_CASE("a request that can go nowhere else keeps its retries") {
  const auto attempts = [](const std::string& yaml) {
    Rig rig(yaml);
    const Client& client = rig.request("POST", "/", {{"Idempotency-Key", "k"}});
    for (; client.status() == 0; rig.advance(1s)) rig.respond(500);
    CHECK(rig.fallback.calls.empty());
    return rig.calls();
  };
  CHECK(attempts(two_providers("fail_over_after: 0s")) == 10);
  CHECK(attempts(
            "retry_config: {backoff: fixed, idempotent: true, fail_over_after: 0s, on_failure: continue}") ==
        3);
}

TEST_CASE("under stream, fail_over_on sees the first event and an error event") {
  for (const char* event :
       {"data: insufficient_quota\n\n", "data: opening\n\nevent: error\ndata: insufficient_quota\n\n"}) {
    Rig rig(two_providers(
        "stream: {content: delta}, fail_over_on: [{status: 200, pattern: insufficient_quota}]"));
    rig.request();
    rig.last_call().begin_response(200, {{"Content-Type", "text/event-stream"}});
    rig.last_call().send(event);
    rig.settle();
    CHECK(rig.fallback.calls.size() == 1);
  }
}

TEST_CASE("continue fails over to a route with its own policy") {
  Rig rig(std::string("retry_config: {backoff: fixed, on_failure: continue, fail_over_after: 0s, ") +
          on_empty_account +
          "}\nroutes: [{name: first}, {upstream: http://second, retry_config: {on_failure: stop}}]");
  const Client& client = rig.request("POST");
  rig.respond(429, empty_account);
  CHECK(rig.last_call().request->authority == "second");
  rig.respond(429, "slow down");
  rig.advance(1s);
  rig.respond(200);
  CHECK((client.status() == 200 && rig.calls() == 3));
}

}  // namespace retry_proxy::testing
