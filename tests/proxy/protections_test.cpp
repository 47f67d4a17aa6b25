#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

constexpr const char* holding = "circuit_breaker: {when_open: hold, failure_threshold: 2}\n";

void trip(Rig& rig) {
  for (int failure = 0; failure < 2; ++failure) {
    rig.request("POST");
    rig.respond(503);
  }
}

Client& begin_download(Rig& rig, const Headers& headers) {
  Client& client = rig.request();
  rig.last_call().begin_response(200, headers);
  rig.last_call().send("abc");
  rig.last_call().fail({Fault::reset});
  rig.advance(1s);
  return client;
}

}  // namespace

TEST_CASE("an open circuit rejects at once, and says for how long") {
  Rig rig("circuit_breaker: {failure_threshold: 2}");
  trip(rig);
  rig.advance(10s);
  Client& client = rig.request();
  CHECK(rig.calls() == 2);
  CHECK(client.status() == 503);
  CHECK(client.header("Retry-After") == "20");
  CHECK(client.header("X-Retry-Stop") == "circuit_open");
}

TEST_CASE("held requests spend no attempts, and one at a time probes") {
  Rig rig(std::string(holding) + "retry_config: {attempts: 1}");
  trip(rig);
  std::vector<Client*> clients(5);
  for (Client*& client : clients) client = &rig.request();
  for (std::size_t probe = 1; probe <= 8; ++probe) {
    rig.advance(250ms);
    REQUIRE(rig.calls() == 2 + probe);
    rig.respond(503);
  }
  CHECK(rig.counts().held == 5);
  rig.advance(250ms);
  for (std::size_t call = 10; call < rig.calls(); ++call) rig.upstream.calls[call].respond(200);
  for (const Client* client : clients) CHECK(client->status() == 200);
  CHECK(rig.counts().held == 0);
}

TEST_CASE("when the oldest held request leaves, another keeps time for the probe") {
  Rig rig(holding);
  trip(rig);
  Client& oldest = rig.request("GET", "/oldest");
  rig.advance(1ms);
  rig.request("GET", "/next");
  oldest.become(Presence::half_closed);
  rig.settle();
  CHECK(oldest.closes == 1);
  rig.advance(249ms);
  CHECK(rig.last_call().request->target == "/next");
}

TEST_CASE("a probe whose client leaves gives its turn to another") {
  Rig rig(holding);
  trip(rig);
  Client& prober = rig.request();
  rig.advance(250ms);
  rig.request("GET", "/next");
  prober.become(Presence::gone);
  CHECK(rig.last_call().request->target == "/next");
}

TEST_CASE("holding ends at max_hold, probes included") {
  Rig rig("circuit_breaker: {when_open: hold, failure_threshold: 2, max_hold: 900ms}");
  trip(rig);
  Client& client = rig.request();
  for (int probe = 0; probe < 3; ++probe) {
    rig.advance(250ms);
    rig.respond(503);
  }
  rig.advance(150ms);
  CHECK(client.header("X-Retry-Stop") == "circuit_open");
}

TEST_CASE("a hedge races a slow attempt, and the loser is cancelled") {
  Rig rig("retry_config: {hedge: {after: 50ms}}");
  Client& client = rig.upload_whole("PUT", "same");
  rig.advance(49ms);
  CHECK(rig.calls() == 1);
  rig.advance(1s);
  REQUIRE(rig.calls() == 2);
  CHECK(rig.last_call().body == "same");
  SUBCASE("the hedge wins") { rig.respond(200, "winner"); }
  SUBCASE("the hedge fails and the first wins") {
    rig.respond(503);
    rig.upstream.calls[0].respond(200, "winner");
    rig.settle();
    CHECK(rig.counts().recovered == 1);
  }
  rig.settle();
  CHECK(client.body == "winner");
  for (const Call& call : rig.upstream.calls) CHECK_FALSE(call.is_open());
}

TEST_CASE("what the upstream told a racer binds the retry after its rival") {
  Rig rig("retry_config: {hedge: {after: 50ms}, initial_delay: 20ms}");
  Client& client = rig.request();
  rig.advance(50ms);
  SUBCASE("a hint") {
    rig.upstream.calls[0].respond(429, "", {{"Retry-After", "5"}});
    rig.respond(500);
    rig.advance(4'999ms);
    CHECK(rig.calls() == 2);
    rig.advance(2s);
    CHECK(rig.calls() == 3);
  }
  SUBCASE("a veto") {
    rig.upstream.calls[0].respond(500, "", {{"X-Should-Retry", "false"}});
    rig.respond(500);
    CHECK(client.header("X-Retry-Stop") == "upstream_said_no");
  }
}

TEST_CASE("a drain answers at once a held request that could not be let out in time") {
  Rig rig(holding);
  rig.request();
  rig.respond(429, "", {{"Retry-After", "20"}});
  Client& held = rig.request();
  rig.begin_drain(3s);
  CHECK(held.header("X-Retry-Stop") == "draining");
}

TEST_CASE("a POST is never hedged") {
  Rig rig("retry_config: {hedge: {after: 50ms}}");
  rig.upload_whole("POST", "pay");
  rig.advance(1min);
  CHECK(rig.calls() == 1);
}

TEST_CASE("a broken download goes on only with the rest of the same resource") {
  Rig rig("retry_config: {resume: true}");
  Client& client = begin_download(rig, {{"ETag", "\"1\""}});
  CHECK(rig.last_call().header("Range") == "bytes=3-");
  CHECK(rig.last_call().header("If-Range") == "\"1\"");
  std::string expected = "abc";
  SUBCASE("the rest") {
    rig.respond(206, "def", {{"ETag", "\"1\""}, {"Content-Range", "bytes 3-5/6"}});
    expected = "abcdef";
  }
  SUBCASE("changed") { rig.respond(200, "uvwxyz", {{"ETag", "\"2\""}}); }
  SUBCASE("If-Range ignored") {
    rig.respond(206, "xyz", {{"ETag", "\"2\""}, {"Content-Range", "bytes 3-5/6"}});
  }
  SUBCASE("another start") {
    rig.respond(206, "cdef", {{"ETag", "\"1\""}, {"Content-Range", "bytes 2-5/6"}});
  }
  SUBCASE("short of the end") {
    rig.respond(206, "de", {{"ETag", "\"1\""}, {"Content-Range", "bytes 3-4/6"}});
  }
  CHECK(client.body == expected);
  CHECK(client.finished == (expected == "abcdef"));
  CHECK(client.closes == 1);
}

TEST_CASE("a weak validator is not resumed") {
  Rig rig("retry_config: {resume: true}");
  Client& client = begin_download(rig, {{"ETag", "W/\"1\""}});
  CHECK(rig.calls() == 1);
  CHECK_FALSE(client.finished);
}

TEST_CASE("a request is not held for a pause that outlasts its SDK's timeout") {
  Rig rig("circuit_breaker: {when_open: hold}");
  rig.request();
  rig.respond(429, "", {{"Retry-After", "20"}});
  const Client& patient = rig.request("GET", "/", {{"X-Stainless-Timeout", "21"}});
  const Client& hasty = rig.request("GET", "/", {{"X-Stainless-Timeout", "3"}});
  CHECK(patient.status() == 0);
  CHECK(hasty.status() == 503);
  CHECK(hasty.header("Retry-After") == "20");
}

TEST_CASE("short hints make a holding circuit send no more than backoff does") {
  Rig rig("circuit_breaker: {when_open: hold, timeout: 5s}");
  rig.request();
  for (int elapsed_ms = 0; elapsed_ms < 1'000; ++elapsed_ms) {
    if (rig.last_call().is_open()) rig.respond(429, "", {{"retry-after-ms", "3"}});
    rig.advance(1ms);
  }
  CHECK(rig.calls() == 2);
}

TEST_CASE("a request that was held for an egress proxy's refusals is told of them") {
  Rig rig("circuit_breaker: {when_open: hold, max_hold: 1s}");
  const Client& client = rig.request();
  for (; client.status() == 0; rig.advance(50ms))
    rig.last_call().fail(
        {.fault = Fault::egress_denied, .detail = "egress:3128 answered 407", .sent = false});
  CHECK(client.body.find("egress:3128 answered 407") != std::string::npos);
}

}  // namespace retry_proxy::testing
