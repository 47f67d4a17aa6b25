#include <fmt/core.h>

#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

std::string paced(const std::string& limit, const std::string& rest = "") {
  return "upstream: {url: http://app, rate_limit: " + limit + "}\n" + rest;
}

Headers with_key(const std::string& key) { return {{"Authorization", "Bearer " + key}}; }

}  // namespace

TEST_CASE("a retry takes a turn, ahead of the requests that came after it") {
  Rig rig(paced("1/s", "retry_config: {initial_delay: 100ms}"));
  rig.request("GET", "/first");
  rig.advance(1ms);
  rig.request("GET", "/second");
  rig.respond(503);
  rig.advance(1'018ms);
  CHECK(rig.calls() == 1);
  rig.advance(2ms);
  CHECK(rig.last_call().request->target == "/first");
  rig.advance(1'020ms);
  CHECK(rig.last_call().request->target == "/second");
}

TEST_CASE("a request whose turn would come too late is refused at once, and takes none") {
  std::string yaml = paced("{rate: 1/s, max_wait: 2500ms}");
  Headers headers;
  SUBCASE("for max_wait") {}
  SUBCASE("for its route") { yaml = paced("1/s", "timeouts: {total: 2500ms}"); }
  SUBCASE("for its SDK") {
    yaml = paced("1/s");
    headers = {{"X-Stainless-Timeout", "3"}};
  }
  Rig rig(yaml);
  for (int request = 0; request < 3; ++request) rig.request();
  Client& late = rig.request("POST", "/", headers);
  rig.settle();
  CHECK(late.status() == 429);
  CHECK(late.header("Retry-After") == "4");
  CHECK(late.header("X-Retry-Stop") == "rate_limited");
  rig.advance(10s);
  CHECK(rig.calls() >= 3);
  for (const auto& call : rig.upstream.calls) CHECK(call.request->method == "GET");
}

TEST_CASE("a gRPC call that is refused is told that a resource is exhausted") {
  Rig rig(paced("{rate: 1/s, max_wait: 0}"));
  rig.request();
  Client& call = rig.request("POST", "/a.B/C", {{"Content-Type", "application/grpc"}});
  rig.settle();
  CHECK(call.header("grpc-status") == "8");
}

TEST_CASE("a full queue refuses the caller with the most waiting") {
  Rig rig(paced("{rate: 1/s, max_queued: 4}"));
  std::vector<Client*> noisy(6);
  for (Client*& client : noisy) {
    client = &rig.request("GET", "/", with_key("noisy"));
    rig.advance(1ms);
  }
  CHECK(noisy[5]->status() == 429);
  rig.request("GET", "/", with_key("quiet"));
  Client& quiet = rig.request("GET", "/", with_key("quiet"));
  CHECK(rig.calls() == 2);
  CHECK(quiet.status() == 0);
  CHECK(noisy[4]->status() == 429);
  CHECK(noisy[3]->status() == 0);
}

TEST_CASE("one caller's refusals neither open the circuit nor delay another") {
  Rig rig(paced("auto", "circuit_breaker: {failure_threshold: 1}"));
  rig.request("GET", "/", with_key("spent"));
  rig.respond(429, "", {{"Retry-After", "20"}});
  rig.request("GET", "/", with_key("spent"));
  CHECK(rig.calls() == 1);
  rig.request("GET", "/", with_key("other"));
  CHECK(rig.calls() == 2);
}

TEST_CASE("a request that is always refused makes only its attempts, and an empty account slows nobody") {
  Rig rig(paced("auto", "retry_config: {retry_unless: [{status: 429, pattern: empty}]}"));
  Client& refused = rig.request("GET", "/", with_key("a"));
  for (int attempt = 0; attempt < 3; ++attempt) {
    rig.respond(429, "", {{"Retry-After", "1"}});
    rig.advance(2s);
  }
  CHECK(refused.header("X-Retry-Stop") == "attempts");
  CHECK(rig.calls() == 3);
  rig.request("GET", "/", with_key("b"));
  rig.respond(429, "empty", {{"Retry-After", "20"}});
  rig.advance(50ms);
  rig.request("GET", "/", with_key("b"));
  CHECK(rig.calls() == 5);
}

TEST_CASE("requests that were kept back elsewhere still leave at the stated rate") {
  std::string yaml;
  bool is_outage = false;
  SUBCASE("by a concurrency limit") {
    yaml = "upstream: {url: http://app, rate_limit: 10/s, concurrency: {limit: 1, max_wait: 1m}}";
  }
  SUBCASE("by a circuit") {
    yaml = paced("10/s", "circuit_breaker: {when_open: hold, failure_threshold: 1, timeout: 5s}");
    is_outage = true;
  }
  Rig rig(yaml);
  for (int request = 0; request < 20; ++request) rig.request();
  std::size_t answered = 0;
  std::vector<int> served_at;
  for (int step = 0; step < 1'500; ++step, rig.advance(10ms)) {
    const bool is_well = step >= 450;
    for (; (is_well || is_outage) && answered < rig.calls(); ++answered) {
      rig.respond(is_well ? 200 : 503);
      if (is_well) served_at.push_back(step);
    }
  }
  REQUIRE(served_at.size() == 20);
  // The first may have been sent long before it was answered.
  for (std::size_t i = 2; i < served_at.size(); ++i) CHECK(served_at[i] - served_at[i - 1] >= 10);
}

TEST_CASE("a request that is too large for its quota slows no other") {
  Rig rig(paced("auto", "retry_config: {attempts: 6, backoff: fixed}"));
  Client& large = rig.request("POST", "/large");
  for (int step = 0; step < 60; ++step) {
    if (large.status() == 0 && rig.calls() > 0 && rig.last_call().request->target == "/large")
      rig.respond(429);
    rig.advance(50ms);
    const std::size_t before = rig.calls();
    Client& small = rig.request("POST", "/small");
    REQUIRE(rig.calls() == before + 1);
    rig.respond(200);
    CHECK(small.status() == 200);
    rig.advance(950ms);
  }
  CHECK(large.header("X-Retry-Attempts") == "6");
}

TEST_CASE("attempts that cannot connect take no turns") {
  Rig rig(paced("1/s", "retry_config: {initial_delay: 10ms, backoff: fixed}"));
  Client& client = rig.request();
  for (int attempt = 0; attempt < 3; ++attempt) {
    rig.last_call().fail({.fault = Fault::refused, .sent = false});
    rig.advance(10ms);
  }
  CHECK(client.header("X-Retry-Stop") == "attempts");
}

TEST_CASE("a hedge goes only if a turn is free") {
  for (const int burst : {1, 2}) {
    Rig rig(paced(fmt::format("{{rate: 1/s, burst: {}}}", burst), "retry_config: {hedge: {after: 50ms}}"));
    rig.request();
    rig.advance(5s);
    CHECK(rig.calls() == burst);
  }
}

TEST_CASE("a refused request goes to its fallback, which has a rate of its own") {
  Rig rig(paced("{rate: 1/h, max_wait: 0}",
                "retry_config: {on_failure: {fallback: {upstream: {url: http://spare, rate_limit: {rate: "
                "1/h, max_wait: 0}}}}}"));
  rig.request();
  rig.request("POST");
  Client& third = rig.request("POST");
  CHECK(rig.calls() == 1);
  CHECK(rig.fallback.calls.size() == 1);
  CHECK(third.header("X-Retry-Stop") == "rate_limited");
  CHECK(rig.log.back().find("its quota is spent") != std::string::npos);
}

TEST_CASE("a shutdown answers at once those whose turn would come after it") {
  Rig rig(paced("1/min"));
  rig.request();
  rig.advance(5s);
  Client& waiting = rig.request();
  rig.begin_drain(25s);
  rig.settle();
  CHECK(waiting.header("X-Retry-Stop") == "draining");
}

TEST_CASE("a reload that drops the limit frees new requests, and still paces those that wait") {
  Rig rig(paced("2/min"));
  rig.request();
  rig.request();
  CHECK(rig.calls() == 1);
  rig.reload("upstream: http://app");
  rig.request();
  CHECK(rig.calls() == 2);
  rig.advance(31s);
  CHECK(rig.calls() == 3);
}

}  // namespace retry_proxy::testing
