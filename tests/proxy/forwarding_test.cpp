#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

constexpr const char* rebasing = R"(
routes:
  - {match: {prefix: /api}, strip_prefix: true, upstream: "http://app/v2"}
  - {match: {prefix: /root}, strip_prefix: true}
)";

}  // namespace

TEST_CASE("the prefix gives way to the upstream's path") {
  const Headers cases{{"/api", "/v2"},
                      {"/api?q=/../x", "/v2?q=/../x"},
                      {"/api/a/../{b}", "/v2/{b}"},
                      {"/root?q", "/?q"},
                      {"/api/%2e%2E/secret", "/secret"}};
  for (const auto& [asked, forwarded] : cases) {
    Rig rig(rebasing);
    rig.request("GET", asked);
    CHECK(rig.last_call().request->target == forwarded);
  }
}

TEST_CASE("a Location is turned only if it points under the upstream") {
  const Headers cases{{"http://APP:80/v2/x?y", "http://proxy/api/x?y"},
                      {"/v2/x", "/api/x"},
                      {"/v20", "/v20"},
                      {"http://app.example/v2", "http://app.example/v2"},
                      {"//other/v2", "//other/v2"}};
  for (const auto& [sent, received] : cases) {
    Rig rig(rebasing);
    Client& client = rig.request("GET", "/api");
    rig.respond(302, "", {{"Location", sent}});
    CHECK(client.header("Location") == received);
  }
}

TEST_CASE("a Location is turned whichever Host the upstream was sent") {
  for (const auto& [setting, host] :
       Headers{{"preserve_host: true", "proxy"}, {"headers: {Host: inner}", "inner"}}) {
    Rig rig("upstream: {url: http://app/v2, " + setting + "}");
    Client& client = rig.request();
    CHECK(rig.last_call().request->authority == host);
    rig.respond(302, "", {{"Location", "http://" + host + "/v2/y"}});
    CHECK(client.header("Location") == "http://proxy/y");
  }
}

TEST_CASE("a turned Location never names another host") {
  Rig rig("upstream: http://app/v2");
  Client& client = rig.request();
  rig.respond(302, "", {{"Location", "/v2//other.example"}});
  CHECK(client.header("Location") == "http://proxy//other.example");
}

TEST_CASE("added headers appear once on a retry") {
  Rig rig("upstream: {url: http://app, headers: {X-Key: k, X-Drop: null}}");
  rig.request("GET", "/", {{"X-Forwarded-For", "192.0.2.9"}, {"x-key", "theirs"}, {"X-Drop", "1"}});
  rig.respond(503);
  rig.advance(1s);
  CHECK(rig.last_call().header("X-Forwarded-For") == "192.0.2.9, 192.0.2.1");
  CHECK(rig.last_call().header("X-Key") == "k");
  CHECK(rig.last_call().header("X-Drop").empty());
  CHECK(rig.last_call().header("Via") == "1.1 retry-proxy-test");
}

TEST_CASE("an HTTP/2 request that ends with an empty frame is sent as one with no body") {
  Rig rig;
  Client& client = rig.start({{.has_body = true}, "POST", "/", "", "2"});
  rig.advance(50ms);
  client.end();
  CHECK(!rig.last_call().request->has_body);
}

TEST_CASE("the head of an HTTP/2 request waits only briefly for its body") {
  Rig rig;
  rig.start({{.has_body = true}, "POST", "/", "", "2"}).send("a");
  CHECK(rig.last_call().body == "a");
  rig.start({{.has_body = true}, "POST", "/", "", "2"});
  rig.advance(100ms);
  REQUIRE(rig.calls() == 2);
  CHECK(rig.last_call().request->has_body);
}

TEST_CASE("a request that has been here before is a loop; one from another proxy is not") {
  Rig rig;
  CHECK(rig.request("GET", "/", {{"Via", "1.1 edge, 1.1 retry-proxy-test"}}).status() == 508);
  rig.request("GET", "/", {{"Via", "1.1 retry-proxy-other"}});
  CHECK(rig.calls() == 1);
}

TEST_CASE("the log holds no query, and no byte that could end its line") {
  Rig rig("log: {access: all}");
  rig.request("GET", "/a\x1b\xff?token=secret");
  rig.respond(200);
  CHECK(rig.log.at(0) == "GET /a%1B%FF 200 0ms route=default attempts=1 [200 0ms]");
}

}  // namespace retry_proxy::testing
