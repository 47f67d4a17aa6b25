#include "tests/support/rig.hpp"

namespace retry_proxy::testing {

TEST_CASE("a retry leaves exactly when its wait is over") {
  Rig rig;
  Client& client = rig.request();
  rig.respond(503);
  rig.advance(999ms);
  CHECK(rig.calls() == 1);
  CHECK(rig.counts().backing_off == 1);
  rig.advance(1ms);
  CHECK(rig.last_call().header("X-Retry-Attempt") == "2");
  rig.last_call().fail({Fault::reset});
  rig.advance(2s);
  rig.respond(200, "ok");

  CHECK(client.body == "ok");
  CHECK(client.header("X-Retry-Attempts") == "3");
  CHECK(client.header("X-Retry-Stop").empty());
  CHECK(rig.counts().recovered == 1);
  CHECK(rig.counts().backing_off == 0);
  CHECK(rig.log.at(0) ==
        "GET / 200 3000ms route=default attempts=3 [503 0ms, wait 1000ms; connection reset 0ms, wait 2000ms; "
        "200 0ms]");
}

TEST_CASE("the last answer goes to the client untouched, with no wait after it") {
  Rig rig("retry_config: {attempts: 2}");
  Client& client = rig.request("GET", "/", {{"X-Stainless-Retry-Count", "0"}});
  rig.respond(429, "first");
  rig.advance(1s);
  rig.respond(429, "second", {{"Retry-After", "7"}});
  CHECK(client.status() == 429);
  CHECK(client.body == "second");
  CHECK(client.header("Retry-After") == "7");
  CHECK(client.header("X-Retry-Stop") == "attempts");
  CHECK(client.header("X-Should-Retry") == "false");
}

TEST_CASE("a POST goes again only if it cannot have been processed") {
  Rig rig;
  Client& client = rig.upload_whole("POST", "pay");
  std::size_t expected_calls = 1;
  SUBCASE("bare 503") { rig.respond(503); }
  SUBCASE("close") { rig.last_call().fail({Fault::closed_early}); }
  SUBCASE("close of a pooled connection") {
    rig.last_call().fail({.fault = Fault::closed_early, .stale = true});
  }
  SUBCASE("stall") { rig.advance(5min); }
  SUBCASE("503 with a hint") {
    rig.respond(503, "", {{"Retry-After", "1"}});
    expected_calls = 2;
  }
  SUBCASE("reported unprocessed") {
    rig.last_call().fail({.fault = Fault::stream_refused, .sent = false});
    expected_calls = 2;
  }
  rig.advance(2s);
  REQUIRE(rig.calls() == expected_calls);
  if (expected_calls == 1) CHECK(client.header("X-Retry-Stop") == "not_idempotent");
  if (expected_calls == 2) CHECK(rig.last_call().body == "pay");
}

TEST_CASE("a dead pooled connection costs no attempt and no wait, once") {
  Rig rig("retry_config: {attempts: 1}");
  Client& client = rig.request();
  rig.last_call().fail({.fault = Fault::reset, .stale = true});
  REQUIRE(rig.calls() == 2);
  CHECK(rig.last_call().terms.fresh);
  rig.last_call().fail({.fault = Fault::reset, .stale = true});
  CHECK(rig.calls() == 2);
  CHECK(client.status() == 502);
  CHECK(client.header("X-Retry-Attempts") == "1");
}

TEST_CASE("a connection that the upstream retires costs a POST nothing, up to a bound") {
  Rig rig("retry_config: {attempts: 1}\ncircuit_breaker: {failure_threshold: 1}");
  Client& client = rig.upload_whole("POST", "pay");
  while (client.status() == 0 && rig.calls() < 100)
    rig.last_call().fail({.fault = Fault::stream_refused, .sent = false, .stale = true, .was_retired = true});
  CHECK(rig.calls() == 34);
  CHECK(client.header("X-Retry-Attempts") == "1");
  rig.request();
  CHECK(rig.calls() == 35);
}

TEST_CASE(
    "a request that the upstream wants over HTTP/1.1 stays there, and goes twice only if that is safe") {
  Rig rig("retry_config: {attempts: 1}");
  rig.upload_whole("POST", "pay");
  SUBCASE("unsent") {
    rig.last_call().fail({.fault = Fault::stream_refused, .sent = false, .stale = true, .needs_http1 = true});
    CHECK((rig.calls() == 2 && rig.last_call().terms.http1_only));
    rig.last_call().fail({.fault = Fault::reset, .sent = false, .stale = true});
    CHECK((rig.calls() == 3 && rig.last_call().terms.http1_only));
  }
  SUBCASE("sent") {
    rig.last_call().fail({.fault = Fault::closed_early, .stale = true, .needs_http1 = true});
    CHECK(rig.calls() == 1);
  }
}

TEST_CASE("the attempt timeout starts when the upload ends") {
  Rig rig("timeouts: {attempt: 1s}\nretry_config: {attempts: 1}");
  Client& client = rig.upload("PUT");
  rig.advance(10s);
  client.end();
  rig.advance(999ms);
  CHECK(client.status() == 0);
  rig.advance(1ms);
  CHECK(client.status() == 504);
}

TEST_CASE("a client that stops sending gets 408, and the upstream is not blamed") {
  Rig rig("timeouts: {idle: 1s}\ncircuit_breaker: {failure_threshold: 1}");
  Client& client = rig.upload("PUT");
  rig.advance(1min);
  CHECK(client.status() == 408);
  CHECK(rig.calls() == 1);
  rig.request();
  CHECK(rig.calls() == 2);
}

TEST_CASE("the total deadline refuses a wait and cuts an attempt") {
  Rig rig("timeouts: {total: 1500ms}");
  Client& client = rig.request();
  rig.respond(503);
  rig.advance(1s);
  SUBCASE("wait") {
    rig.respond(503);
    CHECK(client.status() == 503);
  }
  SUBCASE("attempt") {
    rig.advance(500ms);
    CHECK(client.status() == 504);
  }
  CHECK(client.header("X-Retry-Stop") == "deadline");
}

TEST_CASE("a client's own deadline refuses a wait") {
  for (const auto& header : Headers{
           {"grpc-timeout", "900m"}, {"X-Stainless-Timeout", "0.9"}, {"x-stainless-read-timeout", "0.9"}}) {
    Rig rig;
    Client& client = rig.request("GET", "/", {header});
    rig.respond(503);
    CHECK(client.header("X-Retry-Stop") == "deadline");
  }
}

TEST_CASE("a half-closed client gets the attempt in flight, and no other") {
  Rig rig;
  Client& client = rig.request();
  client.become(Presence::half_closed);
  rig.advance(999ms);
  SUBCASE("answered") {
    rig.respond(503, "no");
    CHECK(client.body == "no");
  }
  SUBCASE("silent") {
    rig.advance(1ms);
    CHECK_FALSE(rig.last_call().is_open());
  }
  rig.advance(1min);
  CHECK(rig.calls() == 1);
  CHECK(client.closes == 1);
}

TEST_CASE("a drain answers at once a request whose wait would outlast it") {
  Rig rig("retry_config: {initial_delay: 10s}");
  Client& client = rig.request();
  rig.respond(503, "down");
  rig.begin_drain(5s);
  CHECK(client.body == "down");
  CHECK(client.header("X-Retry-Stop") == "draining");
}

TEST_CASE("a pattern searches only the first event of a successful stream") {
  Rig rig("retry_config: {retry_on: [{status: 200, pattern: overloaded}]}");
  Client& client = rig.request();
  rig.last_call().begin_response(200, {{"Content-Type", "text/event-stream"}});
  rig.last_call().send(": ping\n\ndata: overloaded\n\n");
  rig.advance(1s);
  REQUIRE(rig.calls() == 2);
  rig.last_call().begin_response(200, {{"Content-Type", "text/event-stream"}});
  rig.last_call().send("data: hi\r\n\r\ndata: overloaded\r\n\r\n");
  rig.settle();
  CHECK(client.body == "data: hi\r\n\r\ndata: overloaded\r\n\r\n");
}

TEST_CASE("a gRPC status is retried only if no message came before it") {
  Rig rig("retry_config: {idempotent: true}");
  Client& client = rig.upload_whole("POST", "call", {{"Content-Type", "application/grpc"}});
  rig.last_call().begin_response(200);
  rig.last_call().end({{"grpc-status", "14"}, {"grpc-retry-pushback-ms", "100"}});
  rig.advance(120ms);
  REQUIRE(rig.calls() == 2);
  rig.last_call().begin_response(200);
  rig.last_call().send("message");
  rig.last_call().end({{"grpc-status", "14"}});
  rig.advance(1min);
  CHECK(rig.calls() == 2);
  CHECK(client.trailers.find("grpc-status") == "14");
}

TEST_CASE("when the fallback fails too, the client gets the last answer") {
  Rig rig("retry_config: {attempts: 1, on_failure: {fallback: {upstream: http://spare}}}");
  Client& client = rig.request("GET", "/", {{"Authorization", "secret"}});
  rig.last_call().begin_response(503);
  rig.last_call().send("still ");
  rig.settle();
  CHECK(rig.fallback.calls.at(0).header("Authorization").empty());
  rig.fallback.calls[0].respond(500, "spare");
  rig.last_call().send("down");
  rig.last_call().end();
  rig.settle();
  CHECK(client.body == "still down");
  CHECK(client.header("X-Retry-Fallback").empty());
}

TEST_CASE("a POST that may have run goes to no other route or upstream") {
  for (const std::string action : {"continue", "{fallback: {upstream: http://spare}}"}) {
    Rig rig("retry_config: {attempts: 1, on_failure: " + action + "}\nroutes: [{name: a}, {name: b}]");
    Client& client = rig.upload_whole("POST", "pay");
    rig.respond(503);
    CHECK(client.status() == 503);
    CHECK(rig.calls() + rig.fallback.calls.size() == 1);
  }
}

TEST_CASE("a slow upload that runs into the deadline does not open the circuit") {
  Rig rig("timeouts: {total: 1s}\ncircuit_breaker: {failure_threshold: 1}");
  Client& client = rig.upload("PUT");
  rig.advance(1s);
  CHECK(client.header("X-Retry-Stop") == "deadline");
  rig.request();
  CHECK(rig.calls() == 2);
}

TEST_CASE("a deadline counts against the upstream only if it had nearly all of the time") {
  for (const Duration queued : {0ms, 99ms, 100ms, 999ms}) {
    CAPTURE(queued.count());
    Rig rig("timeouts: {total: 1s}\ncircuit_breaker: {failure_threshold: 1}");
    rig.upstream.accepts_at_once = false;
    rig.request();
    rig.advance(queued);
    rig.last_call().queued_until = rig.loop.now();
    rig.last_call().accept();
    rig.advance(1s - queued);
    rig.request();
    CHECK(rig.calls() == (queued < 100ms ? 1 : 2));
  }
}

TEST_CASE("a fallback upstream has a deadline too, and none is asked after the client's") {
  Rig rig("timeouts: {total: 1s}\nretry_config: {on_failure: {fallback: {upstream: http://spare}}}");
  Client& client = rig.request();
  rig.request("GET", "/", {{"grpc-timeout", "500m"}});
  rig.advance(2s);
  CHECK(rig.fallback.calls.size() == 1);
  CHECK(client.status() == 504);
}

TEST_CASE("a key that the route removes does not make a POST safe") {
  Rig rig("upstream: {url: http://app, headers: {Idempotency-Key: null}}");
  Client& client = rig.upload_whole("POST", "pay", {{"Idempotency-Key", "1"}});
  rig.respond(500);
  CHECK(client.header("X-Retry-Stop") == "not_idempotent");
}

TEST_CASE("only so many interim responses are passed on") {
  Rig rig;
  Client& client = rig.request();
  for (int hint = 0; hint < 100; ++hint) rig.last_call().begin_response(103);
  rig.respond(200);
  CHECK(client.interim.size() == 16);
  CHECK(client.status() == 200);
}

}  // namespace retry_proxy::testing
