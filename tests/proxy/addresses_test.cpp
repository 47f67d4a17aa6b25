#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

std::string shop_at(const std::string& upstream, const std::string& more_routes = "") {
  return "upstream: null\nroutes:\n  - {match: {prefix: /shop}, strip_prefix: true, upstream: " + upstream +
         "}\n" + more_routes;
}

struct Visit {
  std::string yaml;
  std::string target = "/shop/page";
  Headers headers;

  // Each case is what the upstream writes and what the client gets, which is empty if that is the same.
  void check(const std::string& field, const Headers& cases) const {
    for (const auto& [written, received] : cases) {
      CAPTURE(field);
      CAPTURE(written);
      Rig rig(yaml);
      Client& client = rig.request("GET", target, headers);
      rig.respond(200, "", {{field, written}});
      CHECK(client.header(field) == (received.empty() ? written : received));
    }
  }
};

const Visit with_base_path{shop_at("'http://app.inner/v2'")};
const Visit without_base_path{shop_at("'http://app.inner'")};

}  // namespace

TEST_CASE("every spelling of the upstream's address is turned") {
  with_base_path.check("Location", {{"http://app.inner/v2/a?b=/v2#c", "http://proxy/shop/a?b=/v2#c"},
                                    {"HTTP://App.Inner.:80/v2", "http://proxy/shop"},
                                    {"http://app.inner:/v2?a", "http://proxy/shop?a"},
                                    {"//app.inner/v2/a", "//proxy/shop/a"},
                                    {"ws://app.inner/v2/a", "ws://proxy/shop/a"},
                                    {"http://app.inner/x/../v2/{a}", "http://proxy/shop/{a}"},
                                    {"/v2/a", "/shop/a"}});
  without_base_path.check("Location", {{"http://app.inner", "http://proxy/shop"}, {"/", "/shop/"}});
}

TEST_CASE("an address that is not the upstream's, or that the route could not serve, stays") {
  with_base_path.check("Location", {{"http://app.inner:81/v2/a", ""},
                                    {"https://app.inner/v2/a", ""},
                                    {"ftp://app.inner/v2/a", ""},
                                    {"http://app.inner@other/v2/a", ""},
                                    {"http://app.inner.other/v2/a", ""},
                                    {"http://app.inner/V2/a", ""},
                                    {"http://app.inner/v3/a", ""},
                                    {"http://app.inner/v2/../admin", ""},
                                    {"mailto:a@app.inner", ""}});
  with_base_path.check("Content-Location", {{"http://app.inner/v2/..%2Fadmin", ""}});
  const Visit narrow{"upstream: null\nroutes: [{match: {prefix: /shop}, upstream: 'http://app'}]"};
  narrow.check("Content-Location", {{"http://app/shop/a", "http://proxy/shop/a"}, {"http://app/login", ""}});
  narrow.check("Location", {{"http://app/login", "http://proxy/login"}});
}

TEST_CASE("an address is turned if another route leads to it") {
  const Headers login{{"http://app/login", "http://proxy/login"}};
  const std::string signing_in =
      "  - {match: {prefix: /auth}, strip_prefix: true, upstream: 'http://app/sso'}\n";
  for (const char* field : {"Location", "Content-Location"}) {
    Visit{"routes: [{match: {prefix: /shop}}]"}.check(field, login);
    Visit{shop_at("'http://app/v2'", "  - {upstream: 'http://app'}\n")}.check(field, login);
    Visit{shop_at("'http://app/v2'", signing_in)}.check(
        field, {{"http://app/sso/in", "http://proxy/auth/in"}, {"http://app/other", ""}});
  }
  Visit{"routes: [{match: {prefix: /shop}, upstream: 'http://shop'}]"}.check("Content-Location",
                                                                             {{"http://shop/login", ""}});
}

TEST_CASE("a path that another route names is left to it, except in a redirect") {
  const std::string neighbour = "  - {match: {prefix: /auth}, upstream: 'http://auth'}\n";
  const Visit visit{shop_at("'http://app'", neighbour), "/shop/a/b"};
  visit.check("Link", {{"</auth/a.css>, </a.css>", "</auth/a.css>, </shop/a.css>"}});
  visit.check("Refresh", {{"0; url=/auth/in", ""}});
  visit.check("Set-Cookie", {{"a=1; Path=/auth", ""}});
  visit.check("Location", {{"/auth/in", "/shop/auth/in"}, {"../../auth/in", ""}});
  const Visit behind_ingress{shop_at("{url: 'http://app', preserve_host: true}", neighbour),
                             "/shop",
                             {{"X-Forwarded-Proto", "https"}}};
  behind_ingress.check("Location",
                       {{"https://proxy/auth/in", ""}, {"https://proxy/in", "https://proxy/shop/in"}});
  behind_ingress.check("Link", {{"<https://proxy/about>; rel=canonical", ""}});
}

TEST_CASE("the prefix appears once, whether or not the service knows it") {
  without_base_path.check("Location", {{"/a", "/shop/a"},
                                       {"/shop/a", ""},
                                       {"/shopping", "/shop/shopping"},
                                       {"http://app.inner/shop/a", "http://proxy/shop/a"},
                                       {"http://proxy/a", "http://proxy/shop/a"},
                                       {"http://proxy/shop/a", ""}});
  with_base_path.check("Location", {{"/shop/a", ""},
                                    {"/shop/v2/a", "/shop/a"},
                                    {"https://proxy/v2/a", "https://proxy/shop/a"},
                                    {"http://proxy/shop/v2/a", "http://proxy/shop/a"},
                                    {"http://proxy/other", ""}});
}

TEST_CASE("a service's own paths may begin like the prefix") {
  Visit{without_base_path.yaml, "/shop/shop/page"}.check("Location", {{"/shop/a", "/shop/shop/a"}});
  Visit{shop_at("'http://app/shop/v2'")}.check("Location",
                                               {{"/shop/v2/a", "/shop/a"}, {"http://app/shop/v3/a", ""}});
}

TEST_CASE("a link to a neighbour on the public host stays") {
  const std::string others =
      "  - {match: {prefix: /v2/auth}, upstream: 'http://auth'}\n"
      "  - {match: {host: proxy}, upstream: 'http://site'}\n";
  Visit{shop_at("'http://app'", others)}.check("Location", {{"http://proxy/welcome", ""}});
  Visit{shop_at("'http://app/v2'", others)}.check(
      "Location", {{"http://proxy/v2/auth/in", ""}, {"http://proxy/v2/a", "http://proxy/shop/a"}});
  Visit{without_base_path.yaml, "/shop/page", {{"X-Forwarded-For", "192.0.2.7"}}}.check(
      "Location", {{"http://proxy/auth", ""}});
}

TEST_CASE("what an ingress tells the service is taken into account") {
  for (const std::string prefix : {"/eu", "/eu/shop/"}) {
    const Headers told{
        {"X-Forwarded-Host", "front"}, {"X-Forwarded-Proto", "https"}, {"X-Forwarded-Prefix", prefix}};
    Visit{with_base_path.yaml, "/shop/page", told}.check(
        "Location", {{"https://front/eu/v2/a", "https://front/eu/shop/a"},
                     {"https://front/eu/shop/a", ""},
                     {"/eu/shop/v2/a", "/eu/shop/a"},
                     {"https://app.inner/v2/a", "https://proxy/shop/a"},
                     {"http://app.inner/v2/a", "https://proxy/shop/a"}});
  }
}

TEST_CASE("any of the upstream's URLs is turned, and the public name with the upstream's port") {
  Visit{shop_at("{url: ['http://one/v2', 'http://two:81/v2']}")}.check(
      "Location", {{"http://two:81/v2/a", "http://proxy/shop/a"}, {"http://two/v2/a", ""}});
  Visit{shop_at("{url: 'http://app:81', preserve_host: true}")}.check(
      "Location",
      {{"http://proxy:81/a", "http://proxy/shop/a"}, {"https://proxy/a", "https://proxy/shop/a"}});
}

TEST_CASE("a relative address is turned only if the client would resolve it to another place") {
  with_base_path.check("Location", {{"a/b", ""}, {"?page=2", ""}, {"../v2/a?b", "/shop/a?b"}, {"../a", ""}});
  Visit{without_base_path.yaml, "/shop"}.check("Location", {{"login", "/shop/login"}});
}

TEST_CASE("a turned path is never one that a browser reads as a host") {
  Visit{"upstream: http://app/v2", "/"}.check(
      "Location", {{"/v2/\\other", "http://proxy/\\other"}, {"/v2/\t/other", "http://proxy/\t/other"}});
}

TEST_CASE("fields that hold one address are turned") {
  for (const char* field : {"content-location", "Operation-Location", "Resource-Location",
                            "Azure-AsyncOperation", "OData-EntityId"}) {
    with_base_path.check(field, {{"http://app.inner/v2/a", "http://proxy/shop/a"}, {"/v2/a", "/shop/a"}});
  }
  for (const char* field : {"X-Goog-Upload-URL", "Content-Base", "X-Next-Page"}) {
    with_base_path.check(field, {{"http://app.inner/v2/a", "http://proxy/shop/a"},
                                 {"/v2/a", ""},
                                 {"http://app.inner/v2/a is down", ""}});
  }
  without_base_path.check("Access-Control-Allow-Origin", {{"http://app.inner", ""}});
  with_base_path.check("WWW-Authenticate", {{R"(Bearer realm="http://app.inner/v2/token",service="a")",
                                             R"(Bearer realm="http://proxy/shop/token",service="a")"},
                                            {R"(Digest realm="http://app.inner/v2/a")", ""}});
}

TEST_CASE("each link is turned, and nothing that only looks like one") {
  with_base_path.check(
      "Link", {{R"(<http://app.inner/v2/a?b=1,2>; rel="next",<http://other/v2>, </v2/c>; anchor="/v2/d")",
                R"(<http://proxy/shop/a?b=1,2>; rel="next",<http://other/v2>, </shop/c>; anchor="/shop/d")"},
               {R"(</v2/a>; title="x\", </v2/b>"; type="/v2/c", </v2/d>)",
                R"(</shop/a>; title="x\", </v2/b>"; type="/v2/c", </shop/d>)"},
               {"<http://app.inner/v2{?page}>, </v2{/id}>", "<http://proxy/shop{?page}>, </shop{/id}>"},
               {"</v2/a", ""}});
}

TEST_CASE("Refresh is turned in each form that browsers follow") {
  with_base_path.check("Refresh", {{"5; url=http://app.inner/v2/a", "5; url=http://proxy/shop/a"},
                                   {"0,URL = '/v2/a'", "0,URL = '/shop/a'"},
                                   {"0.5; /v2/a", "0.5; /shop/a"},
                                   {"5", ""}});
}

TEST_CASE("a cookie comes back through the proxy") {
  with_base_path.check("Set-Cookie",
                       {{"path=/v2; path = /v2/a ; Secure", "path=/v2; path = /shop/a ; Secure"},
                        {"a=1; Path=/v2", "a=1; Path=/shop"},
                        {"a=1; Path=/shop", ""},
                        {"a=1; Path=/v20", ""},
                        {"a=1; Domain=APP.inner; Secure", "a=1; Secure"},
                        {"a=1; Domain=.inner", "a=1"},
                        {"a=1; Domain=ner", ""},
                        {"a=1; Domain=proxy", ""}});
  without_base_path.check("Set-Cookie", {{"__Host-a=1; Path=/", ""}, {"a=1; Path=/b", "a=1; Path=/shop/b"}});
  Visit{shop_at("'http://app/api/v2'")}.check("Set-Cookie", {{"a=1; Path=/api/", "a=1; Path=/shop"}});
  Visit{"upstream: http://app/v2", "/"}.check("Set-Cookie", {{"a=1; Path=/v2", "a=1; Path=/"}});
  Visit{with_base_path.yaml, "/shop", {{"X-Forwarded-Host", "www.inner"}}}.check("Set-Cookie",
                                                                                 {{"a=1; Domain=inner", ""}});
}

TEST_CASE("a cookie for more than the route keeps reaching the others") {
  Visit{"routes: [{match: {prefix: /app/auth}, strip_prefix: true}]", "/app/auth/in"}.check(
      "Set-Cookie", {{"a=1; Path=/app", ""}});
  Visit{"routes: [{match: {prefix: /in}, strip_prefix: true, upstream: 'http://app/app/login'}]", "/in"}
      .check("Set-Cookie", {{"a=1; Path=/app", ""}, {"a=1; Path=/app/login", "a=1; Path=/in"}});
}

TEST_CASE("turned fields keep their order and their lines") {
  Rig rig(with_base_path.yaml);
  Client& client = rig.request("GET", "/shop");
  rig.respond(200, "", {{"A", "1"}, {"link", "</v2/a>"}, {"B", "2"}, {"Link", "</v2/b>"}});
  CHECK(client.heads.back().fields.lines().starts_with(
      "A: 1\r\nlink: </shop/a>\r\nB: 2\r\nLink: </shop/b>\r\n"));
}

}  // namespace retry_proxy::testing
