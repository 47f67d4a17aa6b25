#include <doctest/doctest.h>

#include <array>

#include "policies/random.hpp"
#include "proxy/routing/path.hpp"
#include "proxy/routing/router.hpp"

namespace retry_proxy {
namespace {

std::string resolved(std::string target) {
  remove_dot_segments(target);
  return target;
}

bool takes(const config::Match& match, const RequestHead& request) {
  const std::array routes{config::Route{.match = match}};
  return Router(routes).find(request).has_value();
}

}  // namespace

TEST_CASE("dot segments are resolved, and nothing else is touched") {
  CHECK(resolved("/a/b/../c/./d") == "/a/c/d");
  CHECK(resolved("/../../a") == "/a");
  CHECK(resolved("/a/%2e%2E/.%2e/b") == "/b");
  CHECK(resolved("/a/b/..") == "/a/");
  CHECK(resolved("/a//../b") == "/a/b");
  CHECK(resolved("/.../.a/%2f/a//b?/../") == "/.../.a/%2f/a//b?/../");
}

TEST_CASE("a prefix matches whole segments") {
  CHECK(takes({.prefix = "/api"}, {.target = "/api?x"}));
  CHECK(takes({.prefix = "/api"}, {.target = "/api/x"}));
  CHECK_FALSE(takes({.prefix = "/api"}, {.target = "/apix"}));
}

TEST_CASE("a host matches in any case and on any port, and a wildcard needs a label") {
  CHECK(takes({.host = "a.test"}, {.target = "/", .authority = "A.test.:8080"}));
  CHECK(takes({.host = "[::1]"}, {.target = "/", .authority = "[::1]:80"}));
  CHECK(takes({.host = "*.a.test"}, {.target = "/", .authority = "x.y.a.test"}));
  CHECK_FALSE(takes({.host = "*.a.test"}, {.target = "/", .authority = "a.test"}));
  CHECK_FALSE(takes({.host = "a.test:1"}, {.target = "/", .authority = "a.test:2"}));
}

TEST_CASE("the index finds what trying each route in turn would") {
  const std::array paths{"", "/a", "/a/b", "/b", "/a/", "/ab"};
  const std::array hosts{"", "", "x.test", "*.test", "y.test"};
  Random random(7);
  const auto any_of = [&](const auto& choices) { return std::string(choices[random.below(choices.size())]); };
  for (int round = 0; round < 500; ++round) {
    std::vector<config::Route> routes(6);
    for (config::Route& route : routes) {
      route.match.host = any_of(hosts);
      const std::string path = any_of(paths);
      (path.ends_with('/') || random.below(3) == 0 ? route.match.path : route.match.prefix) = path;
    }
    const RequestHead request{.target = paths[1 + random.below(5)],
                              .authority = hosts[2 + 2 * random.below(2)]};
    const std::size_t from = random.below(3);
    const auto fits = [&](const config::Match& match) {
      return is_under(request.target, match.prefix) && (match.path.empty() || match.path == request.target) &&
             (match.host.empty() || match.host == "*.test" || match.host == request.authority);
    };
    std::size_t expected = from;
    while (expected < routes.size() && !fits(routes[expected].match)) ++expected;
    CHECK(Router(routes).find(request, from).value_or(routes.size()) == expected);
  }
}

}  // namespace retry_proxy
