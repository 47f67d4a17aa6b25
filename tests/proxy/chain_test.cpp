#include "tests/support/rig.hpp"

// What one layer of a chain makes of the marks and deadlines of the others.
namespace retry_proxy::testing {
namespace {

std::string chained(const std::string& more = "") {
  return "retry_config: {chain: true, attempts: 4, backoff: fixed, initial_delay: 100ms" + more + "}\n";
}

// Fails every attempt in this way, and gives how many there were.
std::size_t attempts_until_end(Rig& rig, const Client& client, const Headers& headers = {}) {
  while (client.status() == 0) {
    rig.respond(503, "", headers);
    rig.advance(100ms);
  }
  return rig.calls();
}

std::string baggage_of_retry(const Headers& headers) {
  Rig rig(chained());
  rig.request("GET", "/", headers);
  CHECK(rig.last_call().header("baggage") == fields_of(headers).join("baggage", ", "));
  rig.respond(503);
  rig.advance(100ms);
  CHECK(rig.last_call().header("X-Retry-Attempt") == "2");
  return rig.last_call().header("baggage");
}

}  // namespace

TEST_CASE("a request that is itself a retry gets one attempt, and passes both marks on") {
  for (const auto& mark : Headers{{"X-Retry-Attempt", "3"},
                                  {"baggage", "retry-proxy.attempt=3"},
                                  {"Baggage", "a=1 , retry-proxy.attempt = 3 ;p=1, b=2"}}) {
    CAPTURE(mark.second);
    Rig rig(chained(", hedge: {after: 1ms}"));
    const Client& client = rig.request("GET", "/", {mark, {"X-Stainless-Lang", "js"}});
    rig.advance(50ms);
    CHECK(attempts_until_end(rig, client) == 1);
    CHECK(client.header("X-Retry-Stop") == "already_retried");
    CHECK(client.header("X-Should-Retry") == "false");
    CHECK(rig.last_call().header("X-Retry-Attempt") == "3");
    CHECK(rig.last_call().header("baggage").ends_with("retry-proxy.attempt=3"));
  }
}

TEST_CASE("what only looks like a mark is none") {
  for (const auto& header : Headers{{"X-Retry-Attempt", "1"},
                                    {"X-Retry-Attempt", "soon"},
                                    {"baggage", "my.retry-proxy.attempt=2"},
                                    {"baggage", "a=retry-proxy.attempt=2"},
                                    {"baggage", "a=1;retry-proxy.attempt=2"}}) {
    CAPTURE(header.second);
    Rig rig(chained());
    CHECK(attempts_until_end(rig, rig.request("GET", "/", {header})) == 4);
  }
}

TEST_CASE("without chain, the marks and the deadline mean nothing and none is added") {
  Rig rig("retry_config: {backoff: fixed, initial_delay: 100ms}\ntimeouts: {total: 1m}");
  const Client& client = rig.request("GET", "/", {{"X-Retry-Attempt", "2"}, {"X-Request-Timeout-Ms", "0"}});
  CHECK(attempts_until_end(rig, client, {{"X-Retry-Stop", "attempts"}}) == 3);
  CHECK(rig.last_call().header("baggage").empty());
  CHECK(rig.last_call().header("X-Request-Timeout-Ms") == "0");
}

TEST_CASE("only a layer that has spent its retries stops those before it") {
  for (int number = 0; number <= static_cast<int>(Stop::client_gone); ++number) {
    const std::string reason(name_of(static_cast<Stop>(number)));
    CAPTURE(reason);
    const bool is_spent = reason == "attempts" || reason == "retry_budget" || reason == "deadline" ||
                          reason == "throttled" || reason == "retry_after_too_long" ||
                          reason == "upstream_said_no" || reason == "circuit_open" ||
                          reason == "already_retried";
    Rig rig(chained());
    const Client& client = rig.request();
    CHECK(attempts_until_end(rig, client, {{"X-Retry-Stop", reason}}) == (is_spent ? 1 : 4));
    CHECK(client.header("X-Retry-Stop") == (is_spent ? "already_retried" : "attempts"));
  }
}

TEST_CASE("a later layer that never retried leaves the retrying to this one") {
  Rig rig(chained());
  const Client& client = rig.request();
  SUBCASE("it allows one attempt") {
    CHECK(attempts_until_end(rig, client, {{"X-Retry-Stop", "attempts"}, {"X-Retry-Attempts", "1"}}) == 4);
  }
  SUBCASE("it only saw this layer's mark") {
    rig.respond(503);
    rig.advance(100ms);
    CHECK(attempts_until_end(rig, client, {{"X-Retry-Stop", "already_retried"}}) == 4);
  }
}

TEST_CASE("what the first attempt learns of a later layer binds its hedge too") {
  Rig rig(chained(", hedge: {after: 10ms}"));
  const Client& client = rig.request();
  rig.advance(10ms);
  rig.upstream.calls.at(0).respond(503, "", {{"X-Retry-Stop", "already_retried"}});
  CHECK(attempts_until_end(rig, client, {{"X-Retry-Stop", "already_retried"}}) == 2);
}

TEST_CASE("the first try at another provider is no retry") {
  Rig rig(chained(", on_failure: {fallback: {upstream: http://other}}"));
  rig.request();
  rig.respond(503, "", {{"X-Retry-Stop", "attempts"}});
  CHECK(rig.fallback.calls.at(0).header("X-Retry-Attempt").empty());
  CHECK(rig.fallback.calls.at(0).header("baggage").empty());
}

TEST_CASE("a retry from an earlier layer still waits out a restart, and still has on_failure") {
  Rig rig(chained(", on_failure: {fallback: {response: {body: spare}}}") +
          "circuit_breaker: {when_open: hold}");
  const Client& client = rig.request("GET", "/", {{"X-Retry-Attempt", "2"}});
  rig.last_call().fail({.fault = Fault::refused, .sent = false});
  rig.advance(250ms);
  CHECK(attempts_until_end(rig, client) == 2);
  CHECK(client.body == "spare");
}

TEST_CASE("the mark joins the other members of baggage, and never takes it past its limits") {
  const std::string mark = "retry-proxy.attempt=2";
  CHECK(baggage_of_retry({}) == mark);
  CHECK(baggage_of_retry({{"baggage", "a=%20;p, retry-proxy.attempt=1,"}, {"baggage", "b=x=y"}}) ==
        "a=%20;p,b=x=y," + mark);

  const std::string fits = "a=" + std::string(8192 - 3 - mark.size(), 'x');
  CHECK(baggage_of_retry({{"baggage", fits}}) == fits + "," + mark);
  CHECK(baggage_of_retry({{"baggage", fits + "x"}}) == fits + "x");

  std::string members = "k0=v";
  for (int i = 1; i < 63; ++i) members.append(",k").append(std::to_string(i)).append("=v");
  CHECK(baggage_of_retry({{"baggage", members}}) == members + "," + mark);
  CHECK(baggage_of_retry({{"baggage", members + ",z=v"}}) == members + ",z=v");
}

TEST_CASE("each attempt says what is left of the earliest deadline, and none starts after it") {
  const std::vector<std::pair<std::string, Headers>> cases{
      {"", {{"X-Request-Timeout-Ms", "250"}}},
      {"", {{"X-Request-Timeout-Ms", "9000"}, {"x-envoy-expected-rq-timeout-ms", "250"}}},
      {"", {{"X-Request-Timeout-Ms", "soon"}, {"grpc-timeout", "250m"}}},
      {"timeouts: {total: 250ms}", {{"X-Request-Timeout-Ms", std::string(40, '9')}}},
      {"timeouts: {total: 250ms}", {}}};
  for (const auto& [yaml, headers] : cases) {
    Rig rig(chained() + yaml);
    const Client& client = rig.request("GET", "/", headers);
    REQUIRE(attempts_until_end(rig, client) == 3);
    CHECK(client.header("X-Retry-Stop") == "deadline");
    for (std::size_t i = 0; i < 3; ++i) {
      const std::string left = std::to_string(250 - 100 * i);
      CHECK(rig.upstream.calls[i].header("X-Request-Timeout-Ms") == left);
      for (const auto& [name, value] : headers)
        CHECK(rig.upstream.calls[i].header(name) == left + (name == "grpc-timeout" ? "m" : ""));
    }
  }
}

TEST_CASE("a request with no deadline is given none") {
  Rig rig(chained());
  rig.request("GET", "/", {{"x-envoy-expected-rq-timeout-ms", "0"}});
  CHECK(rig.last_call().header("X-Request-Timeout-Ms").empty());
}

TEST_CASE("a request whose time is up goes nowhere") {
  for (const char* left : {"0", "-12"}) {
    Rig rig(chained(", on_failure: {fallback: {upstream: http://other}}"));
    const Client& client = rig.request("GET", "/", {{"X-Request-Timeout-Ms", left}});
    CHECK(client.status() == 504);
    CHECK(client.header("X-Retry-Stop") == "deadline");
    CHECK(rig.calls() + rig.fallback.calls.size() == 0);
  }
}

TEST_CASE("a client's deadline ends its attempt, and counts against nobody") {
  Rig rig(chained(", on_failure: {fallback: {upstream: http://other}}") +
          "circuit_breaker: {failure_threshold: 1}");
  const Client& client = rig.request("GET", "/", {{"X-Request-Timeout-Ms", "20"}});
  rig.advance(20ms);
  CHECK(client.status() == 504);
  CHECK(rig.fallback.calls.empty());
  rig.request();
  CHECK(rig.calls() == 2);
}

TEST_CASE("nor does the timeout of a later layer that was told that deadline") {
  for (const bool has_deadline : {true, false}) {
    Rig rig(chained() + "circuit_breaker: {failure_threshold: 1}");
    rig.request("GET", "/", has_deadline ? Headers{{"X-Request-Timeout-Ms", "20"}} : Headers{});
    rig.advance(19ms);
    rig.respond(504);
    rig.request();
    CHECK(rig.calls() == (has_deadline ? 2 : 1));
  }
}

TEST_CASE("an edge that removes the headers does not believe them, and still sends its own") {
  Rig rig(
      "upstream:\n  url: http://app\n  headers: {X-Retry-Attempt: null, baggage: null, X-Request-Timeout-Ms: "
      "null}\n" +
      chained() + "timeouts: {total: 1s}");
  const Client& client = rig.request(
      "GET", "/",
      {{"X-Retry-Attempt", "7"}, {"baggage", "a=1,retry-proxy.attempt=7"}, {"X-Request-Timeout-Ms", "0"}});
  CHECK(rig.last_call().header("X-Retry-Attempt").empty());
  CHECK(rig.last_call().header("baggage").empty());
  CHECK(attempts_until_end(rig, client) == 4);
  CHECK(rig.last_call().header("X-Retry-Attempt") == "4");
  CHECK(rig.last_call().header("baggage") == "retry-proxy.attempt=4");
  CHECK(rig.last_call().header("X-Request-Timeout-Ms") == "700");
}

}  // namespace retry_proxy::testing
