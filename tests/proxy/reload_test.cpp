#include <fmt/core.h>

#include "config/load.hpp"
#include "proxy/server/registry.hpp"
#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

std::vector<RouteState> update(Registry& registry, const std::string& routes) {
  const config::Loaded loaded = config::load_text("routes: [" + routes + "]", "test.yaml", {});
  REQUIRE(loaded.config);
  return registry.update(loaded.config->routes, {});
}

std::string holding_before(const std::string& upstream, const std::string& more = "") {
  return "upstream: " + upstream +
         "\ncircuit_breaker: {when_open: hold, failure_threshold: 1, timeout: 1h}\n" + more;
}

// Its own first attempt ends with this failure, and it is then held.
Client& held_after(Rig& rig, const Failure& failure, const std::string& method, const Headers& headers = {}) {
  Client& client = rig.request(method, "/api/x", headers);
  rig.last_call().fail(failure);
  rig.advance(1s);
  REQUIRE(rig.counts().held == 1);
  return client;
}

}  // namespace

TEST_CASE("a route with no name keeps its state wherever it moves") {
  Registry registry(1);
  const std::string a = "{match: {prefix: /a}, upstream: 'http://a'}";
  const std::string a_elsewhere = "{match: {prefix: /a}, upstream: 'http://other'}";
  const auto before = update(registry, a);
  for (const std::string& above : {std::string("{match: {prefix: /b}, upstream: 'http://a'}"), a_elsewhere}) {
    const auto after = update(registry, fmt::format("{}, {}", above, a));
    CHECK(after[0].target != before[0].target);
    CHECK(after[0].counters != before[0].counters);
    CHECK(after[1].target == before[0].target);
    CHECK(after[1].counters == before[0].counters);
  }
}

TEST_CASE("a route keeps its target while it keeps an address, and its counters whatever it points to") {
  for (const std::string route : {"name: api", "match: {prefix: /api}"}) {
    Registry registry(1);
    const auto before = update(registry, "{" + route + ", upstream: 'http://a'}");
    const auto grown = update(registry, "{" + route + ", upstream: ['http://b', 'http://a/v2']}");
    CHECK(grown[0].target == before[0].target);
    CHECK(grown[0].upstream == before[0].upstream);
    const auto moved = update(registry, "{" + route + ", upstream: 'http://c'}");
    CHECK(moved[0].target != before[0].target);
    CHECK(moved[0].upstream != before[0].upstream);
    CHECK(moved[0].counters == before[0].counters);
  }
}

TEST_CASE(
    "routes share an upstream if they make the same connections, and only one inherits it when they part") {
  Registry registry(1);
  const std::string plain = "{name: plain, upstream: 'http://a'}";
  const auto before =
      update(registry, "{name: other, upstream: {url: 'http://a/v2', headers: {X: y}}}, " + plain);
  CHECK(before[0].upstream == before[1].upstream);
  const auto after =
      update(registry, "{name: other, upstream: {url: 'http://a', max_connections: 2}}, " + plain);
  CHECK(after[0].upstream != before[0].upstream);
  CHECK(after[1].upstream == before[1].upstream);
}

TEST_CASE("an upstream that leaves and comes back is the same one, if a request still uses it") {
  Registry registry(1);
  const std::shared_ptr<Upstream> in_use = update(registry, "{upstream: 'http://a'}")[0].upstream;
  const std::weak_ptr<Upstream> unused = update(registry, "{upstream: 'http://b'}")[0].upstream;
  update(registry, "{upstream: 'http://c'}");
  CHECK(unused.expired());
  CHECK(update(registry, "{upstream: 'http://a'}")[0].upstream == in_use);
}

TEST_CASE("routes share quotas if they agree on the addresses, the rate and the caller rule") {
  Registry registry(1);
  const auto routes = update(registry, R"(
    {upstream: {url: ['http://a', 'http://b'], rate_limit: 20/s}},
    {upstream: {url: ['http://b/v2', 'http://a'], concurrency: 3, rate_limit: {rate: 1200/min, burst: 2}}},
    {upstream: {url: ['http://a', 'http://b'], rate_limit: 5/s}},
    {upstream: {url: ['http://a', 'http://b'], rate_limit: 20/s, caller: none}},
    {upstream: {url: 'http://a', rate_limit: 20/s}},
    {upstream: 'http://a',
     retry_config: {on_failure: {fallback: {upstream: {url: 'http://a', rate_limit: 20/s}}}}})");
  CHECK(routes[1].quotas == routes[0].quotas);
  for (const std::size_t other : {2, 3, 4}) CHECK(routes[other].quotas != routes[0].quotas);
  CHECK(routes[5].quotas == nullptr);
  CHECK(routes[5].fallback_quotas == routes[4].quotas);

  const auto& named = registry.quotas();
  REQUIRE(named.size() == 4);
  CHECK(named[0].first != named[1].first);
  CHECK(named[0].first != named[2].first);
  CHECK(named[3].first == "a:80");
}

TEST_CASE("quotas outlive a reload that keeps one of their addresses, and stay with their route") {
  Registry registry(1);
  const auto route = [](const std::string& name, const std::string& url, const std::string& rate) {
    return fmt::format("{{name: {}, upstream: {{url: {}, rate_limit: {}}}}},", name, url, rate);
  };
  const auto before = update(registry, route("x", "'a:1'", "1/s") + route("y", "'a:1'", "2/s"));
  const auto swapped = update(registry, route("y", "'a:1'", "3/s") + route("x", "['b:1', 'a:1']", "auto"));
  CHECK(swapped[0].quotas == before[1].quotas);
  CHECK(swapped[1].quotas == before[0].quotas);
  const auto after = update(registry, route("y", "'c:1'", "3/s") + route("x", "'a:1'", "off"));
  CHECK((after[0].quotas != before[0].quotas && after[0].quotas != before[1].quotas));
  CHECK(after[1].quotas == nullptr);
}

TEST_CASE("held requests are not refused by the new circuit of a route that holds no more") {
  Rig rig(holding_before("http://dead"));
  held_after(rig, {Fault::reset}, "GET");
  rig.request();
  rig.last_call().fail({Fault::reset});
  for (int more = 0; more < 8; ++more) rig.request();
  const std::size_t before = rig.calls();
  rig.reload("upstream: http://live\ncircuit_breaker: {when_open: reject}");
  CHECK(rig.calls() == before + 10);
}

TEST_CASE("held requests follow their route to a new upstream, and reach it a few at a time") {
  Rig rig(holding_before("http://dead"));
  std::vector<Client*> clients{
      &held_after(rig, {.fault = Fault::refused, .sent = false}, "POST", {{"Cookie", "a"}})};
  clients.push_back(&rig.request("POST"));
  rig.last_call().fail({.fault = Fault::refused, .sent = false});
  for (int more = 0; more < 8; ++more) clients.push_back(&rig.request("POST"));
  const std::size_t before = rig.calls();

  rig.reload(holding_before("http://live"));
  CHECK(rig.calls() == before + 1);
  for (std::size_t call = before; call < rig.calls(); ++call) {
    CHECK(rig.upstream.calls[call].request->authority == "live");
    rig.upstream.calls[call].respond(200);
  }
  CHECK(rig.upstream.calls[before].header("Cookie") == "a");
  for (const Client* client : clients) CHECK(client->status() == 200);
  CHECK(rig.counts().held == 0);
}

TEST_CASE("a held request stays behind") {
  const std::string route = "routes: [{name: api, match: {prefix: /api}, strip_prefix: true}]";
  Rig rig(holding_before("http://old", route));
  const Client* client = nullptr;
  SUBCASE("if the old upstream may have acted on it") {
    client = &held_after(rig, {Fault::reset}, "POST", {{"Idempotency-Key", "1"}});
    rig.reload(holding_before("http://new", route));
    rig.settle();
    rig.reload(holding_before("http://new/v2", route));
  }
  SUBCASE("if its route no longer matches it") {
    client = &held_after(rig, {Fault::reset}, "GET");
    rig.reload(holding_before("http://new",
                              "routes: [{name: api, match: {prefix: /a/longer/one}, strip_prefix: true}]"));
  }
  SUBCASE("if a new route would now take it") {
    client = &held_after(rig, {Fault::reset}, "GET", {{"Authorization", "for old"}});
    rig.reload(holding_before("http://new",
                              "routes: [{match: {prefix: /api/x}, upstream: 'http://old'}, {name: api}]"));
  }
  rig.advance(30s);
  CHECK(rig.calls() == 1);
  CHECK(client->header("X-Retry-Stop") == "circuit_open");
}

TEST_CASE(
    "a request that was continued follows its route, under the rules for credentials of a continued one") {
  const auto chain = [](const std::string& second) {
    return "routes: [{name: first, retry_config: {attempts: 1, on_failure: continue}}, {name: second, "
           "upstream: " +
           second + ", circuit_breaker: {when_open: hold, failure_threshold: 1, timeout: 5s}}]";
  };
  for (const std::string before :
       {"'http://dead'", "{url: 'http://live', forward_credentials: true, headers: {X-Api-Key: own}}"}) {
    Rig rig(chain(before));
    rig.request("GET", "/", {{"Cookie", "a"}});
    rig.respond(503);
    CHECK(rig.last_call().header("Cookie") == "a");
    rig.respond(503);
    rig.advance(1s);
    REQUIRE(rig.counts(1).held == 1);
    rig.reload(chain("{url: 'http://live', headers: {X-Api-Key: own}}"));
    // At the same address the circuit stays open until its time is up.
    if (before != "'http://dead'") rig.advance(10s);
    REQUIRE(rig.calls() == 3);
    CHECK(rig.last_call().request->authority == "live");
    CHECK(rig.last_call().header("Cookie").empty());
  }
}

TEST_CASE("a request under way does not keep its configuration alive") {
  for (const std::string on_failure : {"stop", "continue"}) {
    Rig rig("retry_config: {on_failure: " + on_failure + "}");
    const std::weak_ptr<const config::Config> first = rig.configuration();
    const Client& client = rig.request();
    rig.reload("");
    CHECK(first.expired() == (on_failure == "stop"));
    rig.last_call().begin_response(200);
    rig.last_call().send("still here");
    rig.settle();
    CHECK(first.expired());
    CHECK(client.body == "still here");
  }
}

TEST_CASE("a throttle's counts outlive a change to its settings") {
  Rig rig("retry_config: {initial_delay: 1ms, throttle: {ratio: 0.1, min_per_second: 0}}");
  for (int request = 0; request < 9; ++request) {
    rig.request();
    rig.respond(200);
  }
  rig.reload("retry_config: {initial_delay: 1ms, throttle: {ratio: 0.15, min_per_second: 0}}");
  const Client& client = rig.request();
  rig.respond(503);
  rig.advance(1ms);
  rig.respond(503);
  CHECK(client.header("X-Retry-Attempts") == "2");
  CHECK(client.header("X-Retry-Stop") == "throttled");
}

}  // namespace retry_proxy::testing
