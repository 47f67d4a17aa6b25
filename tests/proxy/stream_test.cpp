#include "proxy/cli/reports/verdict.hpp"
#include "tests/support/rig.hpp"

// Where the commit point of an event stream is, with `stream` and without.
namespace retry_proxy::testing {
namespace {

constexpr const char* opening_event = "event: start\ndata: {}\n\n";
constexpr const char* ping_event = "event: ping\ndata: {}\n\n";
constexpr const char* content_event = "event: delta\ndata: Hi\n\n";
constexpr const char* error_event = "event: error\ndata: overloaded\n\n";
constexpr const char* pattern_on_200 = "retry_config: {retry_on: [5xx, {status: 200, pattern: overloaded}]}";

std::string watching(const std::string& more = "") {
  return "retry_config: {stream: {content: 'event: delta', timeout: 10s}, " + more + "}\n";
}

std::string opened_with(const char* event) { return std::string(opening_event) + event; }

Call& begin_events(Call& call, const std::string& events, std::optional<std::uint64_t> length = {}) {
  call.begin_response(200, {{"Content-Type", "text/event-stream; charset=utf-8"}}, length);
  call.send(events);
  return call;
}

void trickle(Rig& rig, Call& call, const std::string& bytes, int seconds) {
  for (int second = 0; second < seconds; ++second) {
    call.send(bytes);
    rig.advance(1s);
  }
}

}  // namespace

TEST_CASE("a stream that fails before content is retried, and the client sees one attempt") {
  Rig rig(watching("retry_on: [429]") + "timeouts: {idle: 5s}");
  Client& client = rig.request();
  Call& first = begin_events(rig.last_call(), opening_event);
  std::string cause;
  std::string logged;
  SUBCASE("error event") {
    first.send(error_event);
    cause = "error";
    logged = "[error event";
  }
  SUBCASE("reset") {
    first.fail({Fault::reset});
    cause = "cut";
    logged = "[connection reset";
  }
  SUBCASE("an end that nothing marks") {
    first.heads.back().ends_at_close = true;
    first.end();
    cause = "cut";
    logged = "[connection closed early";
  }
  SUBCASE("endless pings") {
    trickle(rig, first, ping_event, 9);
    CHECK(first.is_open());
    rig.advance(1s);
    cause = "timeout";
    logged = "[content timeout";
  }
  SUBCASE("silence") {
    rig.advance(5s);
    cause = "timeout";
    logged = "[idle timeout";
  }
  rig.settle();
  CHECK_FALSE(first.is_open());
  rig.advance(1s);
  REQUIRE(rig.calls() == 2);
  Call& second = begin_events(rig.last_call(), opening_event);
  rig.settle();
  CHECK(client.heads.empty());
  second.send(content_event);
  rig.settle();
  CHECK(client.body == opened_with(content_event));
  second.end();
  rig.settle();
  CHECK(client.got_whole_response());
  const RouteCounts counts = rig.counts();
  REQUIRE(counts.stream_failures.total() == 1);
  CHECK(counts.stream_failures.begin()->first == cause);
  CHECK(rig.log.at(0).find(logged) != std::string::npos);
}

TEST_CASE("after content, nothing is retried and stream.timeout is over") {
  Rig rig(watching());
  Client& client = rig.request();
  const std::string events = opened_with(content_event) + error_event;
  std::optional<std::uint64_t> length;
  SUBCASE("of unstated length") { length.reset(); }
  SUBCASE("of a small stated length") { length = 1'000; }
  Call& call = begin_events(rig.last_call(), events, length);
  rig.advance(1min);
  CHECK(client.body == events);
  CHECK(call.is_open());
  call.fail({Fault::reset});
  rig.advance(1min);
  CHECK(rig.calls() == 1);
  CHECK_FALSE(client.got_whole_response());
}

TEST_CASE("an error event that is not retried reaches the client as it was sent") {
  std::string settings;
  std::string method = "GET";
  std::string stop;
  SUBCASE("a POST") {
    method = "POST";
    stop = "not_idempotent";
  }
  SUBCASE("the last attempt") {
    settings = "attempts: 1";
    stop = "attempts";
  }
  SUBCASE("retry_unless") {
    settings = "retry_unless: [{pattern: 'data: overloaded'}]";
    stop = "not_retryable";
  }
  Rig rig(watching(settings));
  Client& client = rig.request(method);
  Call& call = begin_events(rig.last_call(), opened_with(error_event));
  rig.settle();
  REQUIRE(client.status() == 200);
  CHECK(client.header("X-Retry-Stop") == stop);
  call.send(ping_event);
  call.end();
  rig.settle();
  CHECK(client.body == opened_with(error_event) + ping_event);
  CHECK(client.got_whole_response());
}

TEST_CASE("a POST whose stream has no content is not resent, and gets the proxy's error") {
  Rig rig(watching());
  Client& client = rig.request("POST");
  Call& call = begin_events(rig.last_call(), opening_event);
  int status = 504;
  SUBCASE("timeout") { rig.advance(10s); }
  SUBCASE("cut") {
    call.send("event: del");
    call.end();
    status = 502;
  }
  rig.settle();
  REQUIRE(client.status() == status);
  CHECK(client.header("X-Retry-Stop") == "not_idempotent");
}

TEST_CASE("an error event whose stream has ended is the answer if the wait is cut short") {
  Rig rig(watching("initial_delay: 10s"));
  Client& client = rig.request();
  begin_events(rig.last_call(), error_event).end();
  rig.settle();
  rig.begin_drain(5s);
  CHECK(client.body == error_event);
  CHECK(client.header("X-Retry-Stop") == "draining");
}

TEST_CASE("the total timeout ends the wait for content, and not a stream that has begun") {
  Rig rig("retry_config: {stream: {content: delta, timeout: off}}\ntimeouts: {total: 1m}");
  Client& starved = rig.request();
  begin_events(rig.last_call(), opening_event);
  Client& served = rig.request();
  Call& call = begin_events(rig.last_call(), content_event);
  rig.advance(59s);
  CHECK(starved.heads.empty());
  rig.advance(2s);
  CHECK(starved.status() == 504);
  CHECK(served.status() == 200);
  CHECK(call.is_open());
}

TEST_CASE("a stream is delivered without content if it ends properly or passes the bound") {
  Rig rig(watching());
  Client& client = rig.request();
  const std::string big_event = "data: " + std::string(400 << 10, 'x') + "\n\n";
  Call& call = begin_events(rig.last_call(), big_event);
  call.send(big_event);
  rig.settle();
  CHECK(client.heads.empty());
  std::size_t events = 2;
  SUBCASE("ends") { call.end(); }
  SUBCASE("grows") {
    call.send(big_event);
    ++events;
  }
  rig.settle();
  CHECK(client.body.size() == events * big_event.size());
  CHECK(client.header("X-Retry-Stop").empty());
}

TEST_CASE("stream leaves alone what it cannot read as events") {
  Rig rig(watching());
  const auto is_passed_on = [&rig](int status, const Headers& headers) {
    const Client& client = rig.request();
    rig.last_call().begin_response(status, headers);
    rig.last_call().send(error_event);
    rig.settle();
    return client.body == error_event;
  };
  const Headers::value_type events{"Content-Type", "text/event-stream"};
  CHECK(is_passed_on(200, {{"Content-Type", "application/json"}}));
  CHECK(is_passed_on(200, {events, {"Content-Encoding", "br"}}));
  CHECK(is_passed_on(206, {events}));
  CHECK(is_passed_on(404, {events}));
  CHECK_FALSE(is_passed_on(201, {events}));
}

TEST_CASE("a hedge races to the first content") {
  Rig rig(watching("hedge: {after: 2s}"));
  Client& client = rig.request();
  Call& slow = begin_events(rig.last_call(), ping_event);
  rig.advance(2s);
  REQUIRE(rig.calls() == 2);
  begin_events(rig.last_call(), opened_with(content_event));
  rig.settle();
  CHECK(client.body == opened_with(content_event));
  CHECK_FALSE(slow.is_open());
}

TEST_CASE("a fallback's stream is watched too") {
  Rig rig(watching("attempts: 1, on_failure: {fallback: {upstream: 'http://spare'}}"));
  Client& client = rig.request();
  begin_events(rig.last_call(), error_event);
  rig.settle();
  Call& spare = begin_events(rig.fallback.calls.at(0), opening_event);
  std::string expected = error_event;
  SUBCASE("it fails") { spare.send(error_event); }
  SUBCASE("it serves") {
    spare.send(content_event);
    expected = opened_with(content_event);
  }
  rig.settle();
  CHECK(client.body == expected);
}

TEST_CASE("a continued route watches by its own settings") {
  Rig rig(watching() +
          "routes: [{retry_config: {attempts: 1, on_failure: continue}}, {retry_config: {stream: {content: "
          "off}}}]");
  Client& client = rig.request();
  begin_events(rig.last_call(), opened_with(error_event));
  REQUIRE(rig.calls() == 2);
  begin_events(rig.last_call(), opening_event);
  rig.settle();
  CHECK(client.body == opening_event);
}

TEST_CASE("under stream, a pattern in retry_on still takes the first event at once") {
  Rig rig(watching("retry_on: [{status: 200, pattern: start}]"));
  rig.request();
  begin_events(rig.last_call(), opening_event);
  rig.advance(1s);
  CHECK(rig.calls() == 2);
}

TEST_CASE("explain judges a stream as the proxy does") {
  const std::string events = opened_with(error_event) + content_event;
  const std::string good_events = opened_with(content_event) + error_event;
  for (const std::string_view whole : {events, good_events}) {
    for (std::size_t size = 1; size <= whole.size(); size += 2) {
      const cli::ExplainArguments arguments{.response_headers = {"Content-Type: text/event-stream"},
                                            .status = 200,
                                            .body = std::string(whole.substr(0, size))};
      INFO(arguments.body);
      Rig rig(watching("retry_on: [429]"));
      const auto question = std::get<cli::Question>(cli::read_question(arguments));
      rig.request();
      begin_events(rig.last_call(), arguments.body).end();
      rig.advance(1s);
      CHECK(cli::judge(question, rig.configuration()->routes.front(), nullptr).wait.has_value() ==
            (rig.calls() == 2));
    }
  }
}

TEST_CASE("without stream, a pattern hides heartbeats for five seconds at most") {
  struct Heartbeats {
    int status;
    const char* type;
    const char* beat;
  };
  for (const auto& [status, type, beat] :
       {Heartbeats{200, "text/event-stream", ": ping\n\n"}, Heartbeats{200, "application/x-ndjson", "\n"},
        Heartbeats{200, "application/json", " "}, Heartbeats{400, "text/event-stream", ": ping\n\n"}}) {
    Rig rig("retry_config: {retry_on: [{status: [200, 400], pattern: overloaded}]}");
    Client& client = rig.request();
    Call& call = rig.last_call();
    call.begin_response(status, {{"Content-Type", type}});
    trickle(rig, call, beat, 4);
    CHECK(client.heads.empty());
    rig.advance(1s);
    CHECK(client.status() == status);
    CHECK(client.body.starts_with(beat));
  }
}

TEST_CASE("without stream, a pattern still finds a late error in padded XML or in a slow document") {
  Rig rig(pattern_on_200);
  rig.request();
  Call& call = rig.last_call();
  SUBCASE("XML") { call.begin_response(200, {{"Content-Type", "application/xml"}}); }
  SUBCASE("JSON that has begun") {
    call.begin_response(200, {{"Content-Type", "application/json"}});
    call.send("{");
  }
  trickle(rig, call, " ", 20);
  call.send("overloaded");
  call.end();
  rig.advance(1s);
  CHECK(rig.calls() == 2);
}

}  // namespace retry_proxy::testing
