#include "policies/admission/detours.hpp"

#include "tests/proxy/two_providers.hpp"

// What later requests do once the first provider is known to be down or spent.
namespace retry_proxy::testing {

TEST_CASE("an empty account sends its own caller straight on, until a trial is answered") {
  const Headers poor{{"Authorization", "poor"}};
  Rig rig(two_providers(on_empty_account) + "circuit_breaker: {failure_threshold: 2}");
  CHECK(reaching_first(rig, 20, 429, empty_account, poor) == 3);
  CHECK(reaching_first(rig, 5, 200, "", {{"Authorization", "rich"}}) == 5);
  rig.reload(two_providers(on_empty_account));
  CHECK(reaching_first(rig, 5, 429, empty_account, poor) == 0);
  rig.advance(1s);
  CHECK(reaching_first(rig, 5, 429, empty_account, poor) == 1);
  rig.advance(1s);
  CHECK(reaching_first(rig, 5, 200, "", poor) == 5);
  CHECK(rig.fallback.calls.size() == 30);
}

TEST_CASE("a hint says when the trial is") {
  Rig rig(two_providers("fail_over_on: rate_limit"));
  rig.request();
  rig.respond(429, "", {{"Retry-After", "7"}});
  rig.advance(6900ms);
  CHECK(!reaches_first(rig, 200));
  rig.advance(100ms);
  CHECK(reaching_first(rig, 3, 200) == 3);
}

TEST_CASE("a failure that is about one request sends no other round the first provider") {
  Rig rig(two_providers("fail_over_on: [404, 409, 413]"));
  for (const int status : {404, 409, 413}) CHECK(reaching_first(rig, 10, status) == 10);
  CHECK(rig.fallback.calls.size() == 30);
}

TEST_CASE("once one request has waited in vain for a provider that is down, no other waits") {
  for (const std::string breaker : {"false", "{when_open: hold}"}) {
    Rig rig(two_providers("fail_over_after: 3s") + "circuit_breaker: " + breaker);
    rig.request();
    CHECK(time_to_second(rig) > 2s);
    const std::size_t calls = rig.calls();
    rig.request("POST", "/other", {{"Authorization", "another"}});
    CHECK((rig.calls() == calls && rig.fallback.calls.size() == 2));
    rig.advance(1s);
    rig.request();
    CHECK(time_to_second(rig) == 0s);
    CHECK(rig.calls() == calls + 1);
  }
}

TEST_CASE("a request that a failure would strand is the last choice for a trial") {
  Rig rig(two_providers("fail_over_on: server_error"));
  for (int i = 0; i < 3; ++i) CHECK(reaches_first(rig, 500, "", {}, "POST"));
  rig.advance(4900ms);
  CHECK(!reaches_first(rig, 500, "", {}, "POST"));
  rig.advance(100ms);
  CHECK(reaches_first(rig, 500, "", {}, "POST"));
}

TEST_CASE("a request that fails at the end of a detour goes back to the first provider") {
  const std::string continuing = std::string("retry_config: {") + on_empty_account +
                                 ", on_failure: continue}\nroutes: [{}, {upstream: {url: http://second, "
                                 "headers: {Cookie: own}}, retry_config: {attempts: 1}}]";
  for (const std::string& yaml : {two_providers(on_empty_account), continuing}) {
    for (const int second : {404, 500}) {
      for (const int first : {200, 429}) {
        INFO(yaml, second, first);
        const Headers key{{"Authorization", "k"}};
        Rig rig(yaml);
        const auto at_second = [&]() -> Call& {
          return yaml == continuing ? rig.last_call() : rig.fallback.calls.back();
        };
        for (int i = 0; i < 3; ++i) {
          rig.request("GET", "/", key);
          rig.respond(429, empty_account);
          at_second().respond(200);
        }
        const Client& client = rig.request("GET", "/", key);
        CHECK(at_second().header("Authorization").empty());
        at_second().respond(second, "from the second");
        CHECK(rig.last_call().request->authority == "app");
        CHECK(rig.last_call().header("Authorization") == "k");
        rig.respond(first, empty_account);
        // If the first fails as expected, the second is not asked again.
        CHECK(client.status() == (first == 200 ? 200 : second));
        CHECK(client.header("X-Retry-Fallback").empty() == (first == 200));
        CHECK(client.header("X-Retry-Stop").empty() == (first == 200));
      }
    }
  }
}

TEST_CASE("going back never repeats an effect, nor hides one") {
  Rig rig(two_providers(on_empty_account));
  reaching_first(rig, 3, 429, empty_account, {{"Authorization", "k"}});
  const Client& client = rig.request("POST", "/", {{"Authorization", "k"}});
  SUBCASE("the second may have run it") {
    rig.fallback.calls.back().respond(500);
    CHECK(rig.calls() == 3);
  }
  SUBCASE("the second refused it, and the first may have run it") {
    rig.fallback.calls.back().respond(429);
    rig.respond(500);
  }
  CHECK(client.status() == 500);
}

TEST_CASE("a trial that the second provider fails too has its backoff and the rest of its attempts") {
  Rig rig(two_providers("fail_over_after: 1m"));
  rig.request();
  time_to_second(rig);
  rig.advance(1s);
  const Client& client = rig.request();
  rig.respond(503);
  rig.fallback.calls.back().fail(no_connection);
  rig.advance(999ms);
  CHECK(rig.calls() == 11);
  for (rig.advance(1ms); client.status() == 0; rig.advance(1s)) rig.respond(503);
  CHECK((rig.calls() == 20 && rig.fallback.calls.size() == 2));
}

TEST_CASE("a keyed request takes no detour round a provider that may have run its like") {
  for (const int status : {500, 429}) {
    Rig rig(two_providers("fail_over_on: [500, 429]"));
    for (int i = 0; i < 3; ++i) reaches_first(rig, status, "", {{"Idempotency-Key", "k"}}, "POST");
    CHECK(reaches_first(rig, status, "", {{"Idempotency-Key", "k"}}, "POST") == (status == 500));
  }
}

TEST_CASE("one request's failures do not bring a fixed response on others") {
  Rig rig("retry_config: {backoff: fixed, fail_over_after: 1m, on_failure: {fallback: {response: {}}}}");
  for (std::size_t request = 1; request <= 2; ++request) {
    rig.request();
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (attempt > 0) rig.advance(1s);
      rig.respond(500);
    }
    CHECK(rig.calls() == 3 * request);
  }
  CHECK((rig.request().status() == 200 && rig.calls() == 6));
}

TEST_CASE("a gRPC status opens a detour like its HTTP twin") {
  for (const auto& [status, reaching] : {std::pair{"16", 3U}, {"13", 3U}, {"5", 10U}}) {
    Rig rig(two_providers("idempotent: true, fail_over_on: [{grpc: [16, 13, 5]}]"));
    for (int i = 0; i < 10; ++i) {
      const std::size_t before = rig.calls();
      rig.request("POST", "/", {{"Content-Type", "application/grpc"}});
      if (rig.calls() > before) rig.respond(200, "", {{"grpc-status", status}});
    }
    CHECK(rig.calls() == reaching);
  }
}

TEST_CASE("a client is told not to resend what a fallback may have run") {
  const auto advice = [](const std::string& method, const Failure& failure, int detours) {
    Rig rig(two_providers(on_empty_account));
    reaching_first(rig, 3 * detours, 429, empty_account, {{"Authorization", "k"}});
    const Client& client = rig.request(method, "/", {{"Authorization", "k"}});
    if (detours == 0) rig.respond(429, empty_account);
    rig.fallback.calls.back().fail(failure);
    rig.settle();
    if (client.status() == 0) rig.respond(429, empty_account);
    CHECK(client.status() >= 429);
    return client.header("X-Should-Retry");
  };
  for (const int detours : {0, 1}) {
    CHECK(advice("POST", {Fault::reset}, detours) == "false");
    CHECK(advice("POST", no_connection, detours).empty());
    CHECK(advice("GET", {Fault::reset}, detours).empty());
  }
}

TEST_CASE("an earlier layer's retry of a keyed request stays with the provider that may have seen the key") {
  Rig rig(two_providers(std::string("chain: true, ") + on_empty_account));
  reaching_first(rig, 3, 429, empty_account, {{"Authorization", "k"}});
  const Client& client =
      rig.request("POST", "/", {{"Authorization", "k"}, {"Idempotency-Key", "k"}, {"X-Retry-Attempt", "2"}});
  REQUIRE(rig.calls() == 4);
  rig.respond(429, empty_account);
  CHECK((client.status() == 429 && rig.fallback.calls.size() == 3));
}

TEST_CASE("a path that still fails does not keep the others from a provider that is back") {
  Rig rig(two_providers("fail_over_on: [network, 500]"));
  for (int i = 0; i < 3; ++i) {
    rig.request();
    time_to_second(rig);
  }
  int posts_diverted = 0;
  for (; posts_diverted < 100; ++posts_diverted) {
    rig.advance(100ms);
    reaches_first(rig, 500);
    if (reaches_first(rig, 200, "", {}, "POST")) break;
  }
  CHECK(posts_diverted == 49);
}

TEST_CASE("the table of detours is bounded, and empties when the failures stop") {
  Detours detours;
  const Setback spent{.certain_for = Breadth::caller, .possible_for = Breadth::caller};
  const auto refuse = [&](Scope key) {
    detours.note_failure({{key, key}}, spent, {});
    detours.note_giving_up({{key, key}}, {Breadth::caller}, {});
    return detours.choose_way({{key, key}}, Repeat::harmless, {});
  };
  for (Scope key = 1; key <= Detours::most_sets / 2; ++key) REQUIRE(refuse(key) == Detours::Way::detour);
  CHECK(refuse(Detours::most_sets) == Detours::Way::usual);
  detours.note_answer({}, TimePoint{2min});
  CHECK(detours.is_calm());
}

}  // namespace retry_proxy::testing
