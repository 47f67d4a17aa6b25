#include <utility>
#include <vector>

#include "config/scalars.hpp"
#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

std::string limited_to(const std::string& value) {
  return "upstream: {url: 'a:1', rate_limit: " + value + "}\n";
}

std::optional<RateLimitSettings> rate_limit_of(const std::string& value) {
  return load(limited_to(value)).routes.at(0).upstream->rate_limit;
}

std::string in_fleet(const std::string& value) { return limited_to("auto") + "fleet: " + value; }

Store store_at(const std::string& url) { return load(in_fleet("'" + url + "'")).fleet.value().store; }

TEST_CASE("a rate is read as people type it, and reads back as it is shown") {
  const std::vector<std::pair<std::string, Rate>> cases{
      {"20/s", {20, 1s}},          {"20/sec", {20, 1s}},         {"20 / s", {20, 1s}},
      {"20 per second", {20, 1s}}, {"20r/s", {20, 1s}},          {"20 requests Per Second", {20, 1s}},
      {"1200/min", {1200, 1min}},  {"1200/m", {1200, 1min}},     {"500 RPM", {500, 1min}},
      {"5000/h", {5000, 1h}},      {"5000/hour", {5000, 1h}},    {"10000/day", {10000, 24h}},
      {"100/10s", {100, 10s}},     {"9 per 15 min", {9, 15min}}, {"0.5/s", {0.5, 1s}},
      {"1_000/s", {1000, 1s}},     {"1/250ms", {1, 250ms}},      {"1e7/s", {1e7, 1s}},
      {"1/year", {1, 8766h}}};
  for (const auto& one : cases) {
    INFO(one.first);
    CHECK(rate_limit_of(one.first).value().rate == one.second);
    CHECK(rate_limit_of(format_rate(one.second)).value().rate == one.second);
  }
  CHECK(format_rate({1200, 1min}) == "1200/min");
}

TEST_CASE("a rate that is incomplete or absurd is refused with its mend") {
  check_refused(limited_to("20"), "a rate needs a period, as in 20/s or 20/min");
  check_refused(limited_to("{rate: 20, burst: 5}"), "a rate needs a period");
  for (const char* text : {"0/s", "-1/s"}) check_refused(limited_to(text), "more than zero");
  for (const char* text : {"1/0s", "1/1us", "9/2years"})
    check_refused(limited_to(text), "from 10ms to a year");
  check_refused(limited_to("10000001/s"), "at most 10000000/s");
  check_refused(limited_to("1e-9/s"), "at least 1/year");
  check_refused(limited_to("20/M"), "write min or month");
  for (const char* text :
       {"true", "0", "fast", "20/", "/s", "20/10", "20/s/s", "20s", "inf/s", "nan/s", "20/-1s"})
    check_refused(limited_to(text), "expected a rate such as 20/s");
}

TEST_CASE("rate_limit is written short or in full, and inherited key by key") {
  CHECK(rate_limit_of("auto") == RateLimitSettings{});
  CHECK(!rate_limit_of("off"));
  const auto routes = load(limited_to("{rate: 20/s, burst: 5, max_wait: 3s}") + R"(
routes:
  - {match: {prefix: /a}, upstream: {rate_limit: 1/s}}
  - {match: {prefix: /b}, upstream: {rate_limit: {rate: auto, max_queued: 0}}}
  - {match: {prefix: /c}, upstream: {rate_limit: false}}
  - {match: {prefix: /d}, upstream: 'b:1'}
)")
                          .routes;
  CHECK(routes.at(0).upstream->rate_limit == RateLimitSettings{Rate{1, 1s}, 5, 3s});
  CHECK(routes.at(1).upstream->rate_limit == RateLimitSettings{std::nullopt, 1, 3s, 0});
  CHECK(!routes.at(2).upstream->rate_limit);
  CHECK(!routes.at(3).upstream->rate_limit);
}

TEST_CASE("a burst is a whole number, and needs a stated rate") {
  for (const char* text : {"{rate: 1/s, burst: 0}", "{rate: 1/s, burst: 1.5}"})
    check_refused(limited_to(text), "a whole number from 1");
  for (const char* text : {"{rate: auto, burst: 2}", "{burst: 2}"})
    check_refused(limited_to(text), "burst: applies only to a stated rate");
}

TEST_CASE("routes that share a quota but not its settings draw one warning") {
  const std::string routes = "routes: [{name: first, match: {prefix: /a}, upstream: {rate_limit: ";
  check_warned(limited_to("20/s") + routes + "{max_wait: 1s}}}, {match: {prefix: /b}}]",
               "shares its rate_limit with route \"first\"");
  check_warned(limited_to("20/s") + routes + "{rate: 1200/min, burst: 2}}}]", "upstream: shares its");
  CHECK(messages(limited_to("20/s") + routes + "{rate: 1/s, max_wait: 1s}}}]") == std::string());
}

TEST_CASE("a store's URL has a scheme and a host, and the rest is optional") {
  CHECK(store_at("redis://Valkey") == Store{.address = {"valkey", 6379}, .url = "redis://valkey:6379"});
  CHECK(store_at("valkeys://u%20:p%40%2F:@[::1]:7/12") ==
        Store{{"::1", 7}, true, "u ", "p@/:", 12, "valkeys://[::1]:7/12"});
  CHECK((store_at("rediss://a/").tls && !store_at("valkey://10.0.0.1.nip.io").tls));
  for (const char* url : {"redis://:p@a", "redis://p@a"})
    CHECK((store_at(url).user.empty() && store_at(url).password == "p"));
  CHECK(!store_at("redis://:@a").password);
  check_refused(in_fleet("valkey:6379"), "a URL such as redis://");
  check_refused(in_fleet("true"), "a URL such as redis://");
  check_refused(in_fleet("http://a"), "the scheme must be");
  check_refused(in_fleet("redis://a:0"), "the port must be");
  check_refused(in_fleet("redis://a/x"), "the number of a database");
  check_refused(in_fleet("redis://a?db=1"), "a query");
  check_refused(in_fleet("{name: a}"), "needs a url");
}

TEST_CASE("a fleet is off by default, and warns of settings that do nothing or are unsafe") {
  CHECK((!load("").fleet && !load("fleet: off").fleet));
  CHECK(load(in_fleet("redis://a")).fleet.value().name == "default");
  CHECK(messages("circuit_breaker: {when_open: hold}\nfleet: redis://a") == std::string());
  check_warned("upstream: a:1\nfleet: redis://a", "no route has upstream.rate_limit");
  check_warned(in_fleet("{url: 'redis://a', tls: {server_name: b}}"), "no effect");
  check_warned(in_fleet("{url: 'rediss://a', tls: {verify: false}}"), "pose as this store");
}

TEST_CASE("a store's password is in no description and no error") {
  const std::string description = described(in_fleet("{url: 'rediss://u:hunter2@a/1', name: b}"));
  CHECK(description.find("hunter2") == std::string::npos);
  CHECK(described(description) == description);
  for (const std::string value :
       {"redis://:hunter2@@a", "redis://:hunter2/x@a", "redis://:hunter2#@a", "redis://u:hunter2",
        "hunter2@a", "http://:hunter2@a", "redis://:%hunter2@a", "redis://a?password=hunter2",
        "['redis://:hunter2@a']", "{redis://:hunter2@a}", "{url: 'redis://a', password: hunter2}"}) {
    const std::string said = messages(in_fleet(value));
    CHECK_MESSAGE((!said.empty() && said.find("hunter2") == std::string::npos), value, " gave ", said);
  }
}

}  // namespace
}  // namespace retry_proxy::config::testing
