#include <boost/json/parse.hpp>
#include <set>

#include "tests/support/rig.hpp"

// What the log, the counters and the response's headers tell of a request.
namespace retry_proxy::testing {
namespace {

const std::string logs_json = "log: {format: json, access: all}\n";
const std::string waits_a_second = "retry_config: {backoff: fixed, initial_delay: 1s}\n";

boost::json::object last_entry(const Rig& rig) {
  REQUIRE(!rig.log.empty());
  return boost::json::parse("{" + rig.log.back() + "}").as_object();
}

boost::json::value waits_of(int backoff, int hold, int quota, int queue) {
  return {{"backoff", backoff}, {"hold", hold}, {"quota", quota}, {"queue", queue}};
}

std::int64_t time_accounted_for(const boost::json::object& entry) {
  std::int64_t sum = entry.contains("body_ms") ? entry.at("body_ms").as_int64() : 0;
  for (const auto& attempt : entry.at("attempts").as_array()) sum += attempt.at("duration_ms").as_int64();
  if (const auto* fallback = entry.if_contains("fallback_attempt"))
    sum += fallback->at("duration_ms").as_int64();
  if (const auto* waits = entry.if_contains("waited_ms")) {
    for (const auto& wait : waits->as_object()) sum += wait.value().as_int64();
  }
  return sum;
}

}  // namespace

TEST_CASE("a request that did not wait is not told that it did, whatever the next proxy said") {
  Rig rig;
  const Client& client = rig.request();
  rig.advance(5s);
  rig.respond(200, "", {{"X-Retry-Attempts", "2"}, {"X-Retry-Wait-Ms", "100"}});
  CHECK(!client.heads.at(0).fields.contains("X-Retry-Wait-Ms"));
  CHECK(rig.log.empty());
}

TEST_CASE("each wait is told by its cause") {
  Rig rig(
      "upstream: {url: http://app, rate_limit: {rate: 1/s, burst: 1}, concurrency: {limit: 1, max_wait: "
      "1m}}\n" +
      waits_a_second + logs_json);
  rig.request("GET", "/ahead");
  const Client& client = rig.request();
  rig.advance(3s);
  rig.respond(200);
  rig.advance(2s);
  rig.respond(503);
  rig.advance(1'500ms);
  rig.last_call().begin_response(200);
  rig.advance(700ms);
  rig.last_call().end();
  rig.settle();

  const auto entry = last_entry(rig);
  const auto quota = static_cast<int>(entry.at("waited_ms").at("quota").as_int64());
  CHECK(quota >= 1'000);
  CHECK(quota < 1'200);
  CHECK(entry.at("waited_ms") == waits_of(1'000, 0, quota, 3'000 - quota));
  CHECK(entry.at("attempts").at(0).at("held_ms") == 3'000);
  CHECK(entry.at("body_ms") == 700);
  CHECK(client.header("X-Retry-Wait-Ms") == "4000");
  CHECK(rig.counts().waited.total() == 4s);
}

TEST_CASE("a request that was held is logged, though its one attempt succeeded") {
  Rig rig("retry_config: {attempts: 1}\ncircuit_breaker: {when_open: hold}");
  rig.request("GET", "/held");
  rig.respond(429, "", {{"Retry-After", "2"}});
  const Client& client = rig.request("GET", "/held");
  rig.advance(2s);
  rig.respond(200);
  CHECK(client.header("X-Retry-Wait-Ms") == "2000");
  CHECK(rig.log.back() == "GET /held 200 2000ms route=default attempts=1 [held 2000ms, 200 0ms]");
}

TEST_CASE("a wait that no attempt follows is logged too") {
  Rig rig("upstream: {url: http://app, concurrency: 1}\n" + waits_a_second);
  rig.request();
  const Client& refused = rig.request();
  rig.advance(1s);
  CHECK(refused.header("X-Retry-Wait-Ms") == "1000");
  CHECK(rig.log.back().find("attempts=0 [queued 1000ms] stop=overloaded") != std::string::npos);

  Rig left(waits_a_second + logs_json);
  Client& client = left.request();
  left.respond(503);
  left.advance(300ms);
  client.become(Presence::gone);
  left.settle();
  CHECK(last_entry(left).at("waited_ms") == waits_of(300, 0, 0, 0));
}

TEST_CASE("a wait in a queue is logged as a failure is, once it is long") {
  for (const Duration wait : {249ms, 250ms}) {
    Rig rig("upstream: {url: http://app, concurrency: 1}");
    rig.request();
    rig.request();
    rig.advance(wait);
    rig.respond(200);
    rig.respond(200);
    CHECK(rig.log.size() == (wait == 250ms ? 1 : 0));
  }
}

TEST_CASE("a wait for a connection is a wait in a queue, and not the attempt's time") {
  Rig rig(logs_json);
  rig.upstream.accepts_at_once = false;
  const Client& client = rig.request();
  rig.advance(400ms);
  rig.last_call().queued_until = rig.loop.now();
  rig.last_call().accept();
  rig.advance(30ms);
  rig.respond(200);
  CHECK(client.header("X-Retry-Wait-Ms") == "400");
  CHECK(last_entry(rig).at("waited_ms") == waits_of(0, 0, 0, 400));
  CHECK(last_entry(rig).at("attempts").at(0).at("duration_ms") == 30);
}

TEST_CASE("the parts of a logged request add up to its duration") {
  for (std::uint32_t seed = 1; seed <= 20; ++seed) {
    Random random(seed);
    Rig rig(
        "upstream: {url: http://app, rate_limit: 10/s, concurrency: 2}\n"
        "retry_config: {initial_delay: 100ms, on_failure: {fallback: {upstream: 'http://other'}}}\n"
        "circuit_breaker: {when_open: hold, failure_threshold: 2, max_hold: 2s}\nfault: {share: 0.1, delay: "
        "50ms}\n" +
        logs_json);
    std::vector<Client*> clients;
    for (int step = 0; step < 1'000; ++step) {
      if (step < 300 && random.below(5) == 0) clients.push_back(&rig.request());
      if (!clients.empty() && random.below(40) == 0)
        clients[random.below(clients.size())]->become(Presence::gone);
      for (FakeUpstream* upstream : {&rig.upstream, &rig.fallback}) {
        for (Call& call : upstream->calls) {
          if (call.is_open() && random.below(10) == 0) call.respond(random.below(2) == 0 ? 503 : 200);
        }
      }
      rig.advance(20ms);
    }
    REQUIRE(rig.log.size() == clients.size());
    for (const std::string& line : rig.log) {
      const auto entry = boost::json::parse("{" + line + "}").as_object();
      // Each of the four waits is rounded.
      CHECK_MESSAGE(std::abs(time_accounted_for(entry) - entry.at("duration_ms").as_int64()) <= 3, line);
    }
  }
}

TEST_CASE("slower_than logs a slow request, and a tunnel only if it was slow to open") {
  for (const Duration took : {1'000ms, 1'001ms}) {
    Rig rig("log: {slower_than: 1s}");
    rig.request();
    rig.advance(took);
    rig.respond(200);
    CHECK(rig.log.size() == (took > 1s ? 1 : 0));
  }
  Rig rig("log: {slower_than: 1s}");
  RequestHead upgrade{{}, "GET", "/"};
  upgrade.upgrade = "websocket";
  Client& client = rig.start(upgrade);
  rig.last_call().begin_response(101);
  rig.advance(5s);
  client.end();
  rig.last_call().end();
  rig.settle();
  CHECK(client.closes == 1);
  CHECK(rig.log.empty());
}

TEST_CASE("a request's id is the same on every attempt, in the response and in the log") {
  for (const std::string given : {"", "from \"the\" client"}) {
    Rig rig(
        "request_id: X-Id\nretry_config: {attempts: 2, on_failure: {fallback: {upstream: "
        "'http://other'}}}\n" +
        logs_json);
    const Client& client = rig.request("GET", "/", given.empty() ? Headers{} : Headers{{"x-id", given}});
    for (int attempt = 0; attempt < 2; ++attempt) {
      rig.respond(503);
      rig.advance(10s);
    }
    rig.fallback.calls.at(0).respond(200, "", {{"X-Id", "theirs"}});
    rig.settle();
    const std::string id = client.header("X-Id");
    CHECK((given.empty() ? id.size() == 36 : id == given));
    for (const Call* call : {&rig.upstream.calls.at(0), &rig.upstream.calls.at(1), &rig.fallback.calls.at(0)})
      CHECK(call->header("X-Id") == id);
    CHECK(last_entry(rig).at("request_id").as_string() == id);
    CHECK(last_entry(rig).at("response_headers").at("X-Id") == "theirs");
  }
}

TEST_CASE("an id that is empty, long or not text is replaced, and the proxy's own errors have one") {
  Rig rig("request_id: true\nretry_config: {attempts: 1}");
  std::set<std::string> ids;
  for (const std::string& unfit :
       {std::string(), std::string(257, 'a'), std::string("caf\xe9"), std::string("a\tb")}) {
    const Client& client = rig.request("GET", "/", {{"X-Request-Id", unfit}});
    rig.last_call().fail({Fault::reset});
    rig.settle();
    CHECK(client.header("X-Request-Id").size() == 36);
    CHECK(rig.last_call().header("X-Request-Id") == client.header("X-Request-Id"));
    ids.insert(client.header("X-Request-Id"));
  }
  CHECK(ids.size() == 4);
}

TEST_CASE("the named headers of both messages are logged as text, without a query") {
  Rig rig("log: {access: all, format: json, headers: [User-Agent, Referer, Server, Absent]}");
  rig.request("GET", "/",
              {{"user-agent", "a \"b\"?\x9b"}, {"User-Agent", "c"}, {"Referer", "https://a/b?key=secret"}});
  rig.respond(200, "", {{"Server", "s"}});
  CHECK(last_entry(rig).at("headers") ==
        boost::json::value{{"User-Agent", "a \"b\"?%9B, c"}, {"Referer", "https://a/b"}});
  CHECK(last_entry(rig).at("response_headers") == boost::json::object{{"Server", "s"}});
}

TEST_CASE("an address in a logged header loses its query and its password") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"https://bob:p@ss@a/b@c?d", "https://a/b@c"},
      {"//bob:secret@a", "//a"},
      {"callback?code=secret", "callback"},
      {"/callback#secret", "/callback"},
      {"<?page=2>; rel=next", "<"},
      {"<http://u:p@a/>, <http://u:p@b/>", "<http://a/>, <http://b/>"},
      {"bob@example.com?", "bob@example.com?"}};
  for (const auto& one : cases) {
    Rig rig("log: {access: all, format: json, headers: Location}");
    rig.request();
    rig.respond(200, "", {{"Location", one.first}});
    CHECK(last_entry(rig).at("response_headers").at("Location").as_string() == one.second);
  }
}

}  // namespace retry_proxy::testing
