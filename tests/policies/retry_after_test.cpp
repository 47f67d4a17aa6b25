#include "policies/retry_after.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

// Sun, 06 Nov 2033 08:49:37 GMT
constexpr WallTime wall_now{2'014'879'777s};

std::optional<Duration> hint_of(Headers headers, int status = 503, const HintPolicy& policy = {}) {
  return assess({.retry_after = policy}, response(status, std::move(headers)), wall_now).hint;
}

std::optional<Duration> retry_after(const std::string& value) { return hint_of({{"retry-after", value}}); }

TEST_CASE("Retry-After takes seconds and fractions, and anything unreadable is no hint") {
  CHECK(retry_after("2") == 2s);
  CHECK(retry_after("0.503") == 503ms);
  CHECK(retry_after("0") == 0s);
  for (const std::string value :
       {"nan", "inf", "-1", "", "soon", "1e3", "0x10", "Sun, 31 Nov 2033 08:49:37 GMT"}) {
    CAPTURE(value);
    CHECK_FALSE(retry_after(value));
  }
}

TEST_CASE("a huge hint stays huge") {
  for (const std::string& value :
       std::vector<std::string>{"3600", "2014879779", std::string(30, '9'), std::string(400, '9'),
                                "Fri, 31 Dec 9999 23:59:59 GMT"}) {
    CAPTURE(value);
    CHECK(retry_after(value) >= 1h);
    CHECK(retry_after(value) <= longest_duration);
  }
}

TEST_CASE("all three HTTP date forms are read, and a past date means now") {
  CHECK(retry_after("Sun, 06 Nov 2033 08:49:40 GMT") == 3s);
  CHECK(retry_after("Sunday, 06-Nov-33 08:49:40 GMT") == 3s);
  CHECK(retry_after("Sun Nov  6 08:49:40 2033") == 3s);
  CHECK(retry_after("Sun, 06 Nov 1994 08:49:37 GMT") == 0s);
}

TEST_CASE("dates count from the response's own Date") {
  const std::string an_hour_fast = "Sun, 06 Nov 2033 09:49:37 GMT";
  CHECK(hint_of({{"Date", an_hour_fast}, {"Retry-After", "Sun, 06 Nov 2033 09:49:39 GMT"}}) == 2s);
  CHECK(hint_of({{"Date", an_hour_fast}, {"X-RateLimit-Reset", "2014883379"}}, 429) == 2s);
}

TEST_CASE("the most precise header wins, and of its lines the longest") {
  CHECK(hint_of({{"Retry-After", "2"}, {"retry-after-ms", "1500"}}) == 1500ms);
  CHECK(hint_of({{"Retry-After", "2"}, {"retry-after-ms", "junk"}}) == 2s);
  CHECK(hint_of({{"Retry-After", "2"}, {"grpc-retry-pushback-ms", "9000"}}) == 2s);
  CHECK(hint_of({{"grpc-retry-pushback-ms", "250"}}) == 250ms);
  CHECK(hint_of({{"Retry-After", "2"}, {"Retry-After", "7"}, {"Retry-After", "x"}}) == 7s);
}

TEST_CASE("configured headers take every form") {
  const HintPolicy policy{.headers = {"X-Reset"}};
  for (const std::string value : {"360", "6m0s", "2014880137", "2014880137000", "2033-11-06T08:55:37Z",
                                  "2033-11-06T09:55:37.000+01:00", "Sun, 06 Nov 2033 08:55:37 GMT"}) {
    CAPTURE(value);
    CHECK(hint_of({{"x-reset", value}}, 503, policy) == 6min);
  }
  CHECK(hint_of({{"x-reset", "2033-11-06T03:49:37.25-05:00"}}, 503, policy) == 250ms);
  CHECK_FALSE(hint_of({{"x-reset", "2033-11-06T08:55:37"}}, 503, policy));
}

TEST_CASE("rate limit headers count only for a rate limit") {
  CHECK(hint_of({{"RateLimit", R"("default";r=0;t=30)"}}, 429) == 30s);
  CHECK(hint_of({{"RateLimit", R"("burst";r=0;t=2, "daily";r=900;t=80000)"}}, 429) == 2s);
  CHECK(hint_of({{"RateLimit", "limit=10, remaining=0, reset=5"}}, 429) == 5s);
  CHECK(hint_of({{"RateLimit-Reset", "4"}}, 429) == 4s);
  CHECK(hint_of({{"X-RateLimit-Remaining", "0"}, {"X-RateLimit-Reset", "2014879787"}}, 403) == 10s);
  CHECK_FALSE(hint_of({{"RateLimit-Reset", "4"}}, 503));
}

TEST_CASE("retry_after: false ignores the wait but still knows the request was turned away") {
  const Outcome outcome =
      assess({.retry_after = {.enabled = false}}, response(503, {{"Retry-After", "2"}}), wall_now);
  CHECK_FALSE(outcome.hint);
  CHECK(outcome.reach == Reach::turned_away);
}

}  // namespace
}  // namespace retry_proxy::test
