#include "config/no_proxy.hpp"
#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

// The way to each URL of a route, with commas between.
std::string ways_of(const Route& route) {
  std::string ways;
  for (const Endpoint& endpoint : route.upstream->endpoints)
    ways.append(ways.empty() ? "" : ", ").append(way_to(endpoint.address, endpoint.proxy));
  return ways;
}

std::string ways_with(const std::map<std::string, std::string>& variables) {
  const Config config = load("upstream: {url: [https://a, http://b, 'unix:/s'], proxy: environment}",
                             with_environment(variables));
  return ways_of(config.routes.at(0));
}

TEST_CASE("a proxy's credentials are decoded, and never shown") {
  const std::string text = "upstream: {url: https://a, proxy: 'http://me%40x:s3cret%2F@[::1]:3128/'}";
  CHECK(load(text).routes.at(0).upstream->endpoints.at(0).proxy ==
        EgressProxy{{"::1", 3128}, "Basic bWVAeDpzM2NyZXQv"});
  CHECK(described(text).find(R"("proxy": "http://[::1]:3128")") != std::string::npos);
}

TEST_CASE("a bad proxy is refused without its password, in the file or in a variable") {
  const std::pair<std::string, std::string> cases[] = {
      {"socks5://me:s3cret@p:1080", "must start with http://"},
      {"https://me:s3cret@p", "must start with http://"},
      {"unix:/s3cret", "must start with http://"},
      {"me:s3cret://x@p", "percent-encode"},
      {"http://me:s3cret@p:99999", "the port must be"},
      {"http://me:s3cret@x@p", "percent-encode"},
      {"http://me:s3cret#x@p", "percent-encode"},
      {"http://me:12/s3cret@p", "percent-encode"}};
  for (const auto& [url, cause] : cases) {
    const std::string stated = "upstream: {url: https://a, proxy: '" + url + "'}";
    const std::string implied = "upstream: {url: [https://a, https://b], proxy: environment}";
    const LoadOptions options = with_environment({{"HTTPS_PROXY", url}});
    check_refused(stated, cause);
    check_refused(implied, cause, options);
    check_refused(implied, "upstream.proxy: in the variable HTTPS_PROXY", options);
    CHECK(messages(stated).append(messages(implied, options)).find("s3cret") == std::string::npos);
  }
  check_refused("upstream: {url: https://a, proxy: true}", "environment, or off");
  check_refused("upstream: {url: 'unix:/s', proxy: 'p:1'}", "cannot reach a Unix socket");
}

TEST_CASE("a proxy is inherited with the URL, and an upstream that would bypass it draws a warning") {
  const std::string top = "upstream: {url: https://a, proxy: 'p:1'}\n";
  const std::string text = top + R"(routes:
  - {match: {prefix: /a}, upstream: {http2: true}}
  - {match: {prefix: /b}, upstream: {proxy: off}}
  - {match: {prefix: /c}, upstream: {proxy: 'q:2'}}
  - {match: {prefix: /d}, upstream: {url: https://d, proxy: off}}
  - {match: {prefix: /e}, upstream: ['localhost:1', '127.0.0.1:1']}
)";
  const auto routes = load(text).routes;
  CHECK(messages(text).empty());
  CHECK(ways_of(routes.at(0)) == "a:443 via p:1");
  CHECK(ways_of(routes.at(1)) == "a:443");
  CHECK(ways_of(routes.at(2)) == "a:443 via q:2");
  CHECK(ways_of(routes.at(4)) == "localhost:1, 127.0.0.1:1");
  check_warned(top + "routes: [{match: {prefix: /b}, upstream: https://b}]", "https://b is reached directly");
  check_warned(
      top + "retry_config: {on_failure: {fallback: {upstream: https://b}}}\nroutes: [{match: {prefix: /b}}]",
      "retry_config: https://b is reached directly");

  LoadOptions flagged = with_environment();
  flagged.upstream = "http://flag";
  CHECK(ways_of(load(top, flagged).routes.at(0)) == "flag:80 via p:1");
}

TEST_CASE("environment gives each URL the proxy of its scheme") {
  CHECK(ways_with({}) == "a:443, b:80, unix:/s");
  CHECK(ways_with({{"HTTPS_PROXY", "http://s:1"}, {"HTTP_PROXY", " p "}}) ==
        "a:443 via s:1, b:80 via p:80, unix:/s");
  CHECK(ways_with({{"http_proxy", "low:1"}, {"HTTP_PROXY", "up:1"}}) == "a:443, b:80 via low:1, unix:/s");
  CHECK(ways_with({{"https_proxy", ""}, {"HTTPS_PROXY", "up:1"}}) == "a:443 via up:1, b:80, unix:/s");
  CHECK(ways_with({{"HTTPS_PROXY", "socks5://s"}, {"HTTP_PROXY", "p:1"}, {"no_proxy", "a"}}) ==
        "a:443, b:80 via p:1, unix:/s");
  CHECK(ways_of(load("upstream: https://a", with_environment({{"HTTPS_PROXY", "s:1"}})).routes.at(0)) ==
        "a:443");
}

TEST_CASE("NO_PROXY covers domains, addresses and networks") {
  const auto covers = [](const char* list, const char* host) {
    return find_in_no_proxy(list, {host, 443}).has_value();
  };
  for (const char* list : {"*", "x, *", "api.example.com", "Example.COM", ".example.com", "*.example.com",
                           "example.com.", ".api.example.com", "example.com:443", " x ,, y example.com "})
    CHECK_MESSAGE(covers(list, "api.example.com"), std::string(list));
  for (const char* list : {"", ",", ".", "ample.com", "example", "*.api.example.com", "example.com:80",
                           "example.com:", "0.0.0.0/0"})
    CHECK_MESSAGE(!covers(list, "api.example.com"), std::string(list));
  for (const char* list : {"10.1.2.3", "10.1.2.3:443", "10.0.0.0/8", "10.1.2.2/31", "0.0.0.0/0"})
    CHECK_MESSAGE(covers(list, "10.1.2.3"), std::string(list));
  for (const char* list :
       {"2.3", "10.1.2.30", "10.1.2.3:80", "10.1.2.0/31", "10.1.2.3/33", "10.1.2.3/x", "::/0"})
    CHECK_MESSAGE(!covers(list, "10.1.2.3"), std::string(list));
  for (const char* list : {"fd00::1", "FD00:0::1", "[fd00::1]", "[fd00::1]:443", "fc00::/7"})
    CHECK_MESSAGE(covers(list, "fd00::1"), std::string(list));
  for (const char* list : {"fd00::1:443", "[fd00::1]:80", "fc00::/8", "["})
    CHECK_MESSAGE(!covers(list, "fd00::1"), std::string(list));
  CHECK(covers("example.com", "example.com."));
  CHECK(!covers("localhost", "127.0.0.1"));
}

TEST_CASE("only plain HTTP/1.1 with the URL's own Host is forwarded") {
  const auto is_forwarded = [](const std::string& keys) {
    const auto upstream = load("upstream: {proxy: 'p:1', " + keys + "}").routes.at(0).upstream;
    return upstream->is_forwarded(upstream->endpoints.at(0));
  };
  CHECK(is_forwarded("url: http://a"));
  CHECK(is_forwarded("url: http://a, headers: {Host: a}"));
  CHECK(!is_forwarded("url: http://a, headers: {Host: b}"));
  CHECK(!is_forwarded("url: http://a, preserve_host: true"));
  CHECK(!is_forwarded("url: http://a, http2: true"));
  CHECK(!is_forwarded("url: https://a"));
}

}  // namespace
}  // namespace retry_proxy::config::testing
