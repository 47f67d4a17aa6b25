#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

bool hides(const std::string& first, const std::string& second) {
  const std::string text = "routes: [{match: {" + first + "}}, {match: {" + second + "}}]";
  load(text);
  return messages(text).find(R"(route "route-2" is never reached: the earlier route "route-1")") !=
         std::string::npos;
}

TEST_CASE("the default route comes last, if there is an upstream for it or no other route") {
  const auto routes =
      load("upstream: a:1\nroutes: [{name: x, match: {path: /x}}, {match: {path: /y}}]").routes;
  REQUIRE(routes.size() == 3);
  CHECK(routes[1].name == "route-2");
  CHECK((routes[2].name == "default" && routes[2].is_default && !routes[1].is_default));
  CHECK(routes[0].upstream == routes[2].upstream);
  CHECK(load("routes: {upstream: 'a:1'}").routes.size() == 1);
  CHECK(load("routes: []").routes.at(0).is_default);
}

TEST_CASE("only serving needs an upstream") {
  LoadOptions serving = with_environment();
  serving.serving = true;
  check_refused("", "no upstream", serving);
  check_refused("routes: [{name: a}]", "routes[0]: no upstream", serving);
  CHECK(messages("routes: [{upstream: 'a:1'}]", serving).empty());
}

TEST_CASE("names are unique, made-up ones included") {
  check_refused("routes:\n- name: a\n- name: a",
                "f.yaml:3:9: routes[1].name: duplicate route name \"a\"; it is first used on line 2");
  check_refused("routes: [{name: route-2}, {strip_prefix: no}]", "duplicate route name");
  check_refused("upstream: a:1\nroutes: [{name: default}]", "choose another");
}

TEST_CASE("a match is brought into the form that the router compares") {
  const Match match =
      load("routes: [{match: {prefix: /api/, host: '*.Example.COM.', methods: get, headers: {A: ''}}}]")
          .routes[0]
          .match;
  CHECK(match.prefix == "/api");
  CHECK(match.host == "*.example.com");
  CHECK(match.methods == std::vector<std::string>{"GET"});
  CHECK(match.headers.at(0).value.empty());
  CHECK(load("routes: [{match: {prefix: /}, strip_prefix: true}]").routes[0].match.prefix.empty());
}

TEST_CASE("a match that could never hold is refused") {
  for (const std::string keys : {"prefix: api", "prefix: '/api/*'", "path: '/a?b=1'", "path: /a/../b",
                                 "path: /a b", "prefix: /a, path: /ab", "host: 'http://a'", "host: 'a.*.com'",
                                 "methods: 'GET, POST'", "regex: '(?=a)'", "headers: {A: ~}"}) {
    check_refused("routes: [{match: {" + keys + "}}]", "routes[0].match.");
  }
  check_refused("routes: [{strip_prefix: true}]", "needs match.prefix");
}

TEST_CASE("a route is hidden by an earlier one that takes all of its requests") {
  CHECK(hides("", "regex: a"));
  CHECK(hides("prefix: /a", "prefix: /a/b"));
  CHECK(hides("prefix: /a", "path: /a, methods: GET"));
  CHECK(hides("path: /a", "path: /a"));
  CHECK(hides("methods: [GET, PUT]", "methods: PUT"));
  CHECK(hides("host: '*.a.test'", "host: 'x.y.a.test:80'"));
  CHECK(hides("headers: {a: 1}", "headers: {A: 1, B: 2}"));
  CHECK(hides("regex: a", "regex: a, prefix: /b"));
}

TEST_CASE("a route that some request still reaches is not hidden") {
  CHECK(!hides("prefix: /a", "prefix: /ab"));
  CHECK(!hides("prefix: /a/b", "prefix: /a"));
  CHECK(!hides("path: /a", "prefix: /a"));
  CHECK(!hides("methods: GET", ""));
  CHECK(!hides("methods: GET", "methods: [GET, PUT]"));
  CHECK(!hides("host: '*.a.test'", "host: a.test"));
  CHECK(!hides("host: 'a.test:80'", "host: a.test"));
  CHECK(!hides("headers: {a: 1}", "headers: {a: 2}"));
  CHECK(messages("routes: [{retry_config: {on_failure: continue}}, {name: next}]").empty());
}

TEST_CASE("a hidden route is found among thousands that share a prefix") {
  std::string text = "routes:\n";
  for (int i = 0; i < 2'000; ++i) text += "- match: {prefix: /api, host: h" + std::to_string(i) + "}\n";
  check_warned(text + "- match: {prefix: /api/x, host: h1900}", "\"route-1901\" on line 1902 hides it");
}

}  // namespace
}  // namespace retry_proxy::config::testing
