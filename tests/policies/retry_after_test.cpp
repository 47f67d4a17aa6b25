#include "policies/retry/retry_after.hpp"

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
       std::vector<std::string>{"3600", "999999999", std::string(30, '9'), std::string(400, '9'),
                                "Fri, 31 Dec 9999 23:59:59 GMT"}) {
    CAPTURE(value);
    CHECK(retry_after(value) >= 1h);
    CHECK(retry_after(value) <= longest_duration);
  }
}

TEST_CASE("a hint may carry a unit, or be an epoch time") {
  CHECK(retry_after("1500ms") == 1500ms);
  CHECK(retry_after("60s") == 60s);
  CHECK(retry_after("1m30s") == 90s);
  CHECK(retry_after("2014879779") == 2s);
  CHECK(retry_after("2014879779250") == 2250ms);
  CHECK(retry_after("2033-11-06T08:49:39Z") == 2s);
  CHECK(hint_of({{"Retry-After", "1700000001"}, {"Date", "Tue, 14 Nov 2023 22:13:20 GMT"}}) == 1s);
  CHECK(hint_of({{"retry-after-ms", "1500ms"}}) == 1500ms);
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
  CHECK(hint_of({{"X-RateLimit-Remaining", "-1"}, {"X-RateLimit-Reset", "4"}}, 429) == 4s);
  CHECK_FALSE(hint_of({{"RateLimit-Reset", "4"}}, 503));
}

TEST_CASE("the reset of a quota that is not spent is no hint") {
  for (const Headers& headers :
       std::vector<Headers>{{{"RateLimit", R"("day";r=900;t=80000)"}},
                            {{"RateLimit", "limit=10, remaining=3, reset=5"}},
                            {{"RateLimit-Remaining", "1"}, {"RateLimit-Reset", "4"}},
                            {{"X-RateLimit-Remaining", "4999"}, {"X-RateLimit-Reset", "2014883379"}},
                            {{"X-RateLimit-Remaining", "9"}, {"X-RateLimit-Reset-After", "64.57"}},
                            {{"X-Rate-Limit-Remaining", "7"}, {"X-Rate-Limit-Reset", "2014883379"}},
                            {{"x-ratelimit-remaining-tokens", "15433"}, {"x-ratelimit-reset-tokens", "6m0s"}},
                            {{"x-ratelimit-remaining-tokens", "-1"}, {"x-ratelimit-reset-tokens", "0"}}}) {
    CAPTURE(headers.back().first);
    CHECK_FALSE(hint_of(headers, 429));
  }
}

TEST_CASE("a reset that has passed is a hint of zero, however the remainder is written") {
  for (const std::string remaining : {"0", "-1", "unknown"}) {
    CAPTURE(remaining);
    CHECK(hint_of({{"X-RateLimit-Remaining", remaining},
                   {"X-RateLimit-Reset", "2014879770"},
                   {"X-Rate-Limit-Reset", "60"}},
                  429) == 0s);
  }
}

TEST_CASE("each large API's refusal is read by default") {
  struct Refusal {
    std::string api;
    Duration wait;
    Headers headers;
    std::string body;
    int status = 429;
  };
  const std::string in_ten_seconds = "2014879787";
  const std::pair<std::string, std::string> json{"Content-Type", "application/json; charset=utf-8"};
  const std::string secondary = R"({"message": "You have exceeded a secondary rate limit."})";
  // clang-format off
  const std::vector<Refusal> refusals{
    {"GitHub, primary", 10s, {{"x-ratelimit-remaining", "0"}, {"x-ratelimit-reset", in_ten_seconds}}, "", 403},
    {"GitHub, secondary", 7s,
     {json, {"retry-after", "7"}, {"x-ratelimit-remaining", "12"}, {"x-ratelimit-reset", in_ten_seconds}},
     secondary, 403},
    {"GitHub, secondary with no time", 60s,
     {json, {"x-ratelimit-remaining", "12"}, {"x-ratelimit-reset", in_ten_seconds}}, secondary, 403},
    {"GitLab", 10s, {{"RateLimit-Remaining", "0"}, {"RateLimit-Reset", in_ten_seconds}}},
    {"Azure Cosmos DB", 1s, {{"x-ms-retry-after-ms", "1000"}}},
    {"Azure App Configuration", 787ms, {{"retry-after-ms", "787"}}, "", 503},
    {"Azure Resource Graph", 63s,
     {{"x-ms-user-quota-remaining", "0"}, {"x-ms-user-quota-resets-after", "00:01:03"}}},
    {"Azure OpenAI", 10s, {{"x-ratelimit-remaining-requests", "0"}, {"x-ratelimit-reset-requests", "10"}}},
    {"AWS", 5s, {{"x-amz-retry-after", "5000"}}, "", 503},
    {"Okta", 10s, {{"X-Rate-Limit-Remaining", "0"}, {"X-Rate-Limit-Reset", in_ten_seconds}}},
    {"Shopify", 2s, {{"Retry-After", "2.0"}, {"X-Shopify-Shop-Api-Call-Limit", "40/40"}}},
    {"Slack", 30s, {{"Retry-After", "30"}}},
    {"Discord, a shared limit", 1337s,
     {{"Retry-After", "1337"}, {"X-RateLimit-Remaining", "9"}, {"X-RateLimit-Reset-After", "64.57"}}},
    {"Discord, a bucket", 9570ms,
     {{"X-RateLimit-Remaining", "0"}, {"X-RateLimit-Reset", in_ten_seconds + ".123"},
      {"X-RateLimit-Reset-After", "9.57"}}},
    {"Discord, the body", 64570ms, {json}, R"({"message": "Slow", "retry_after": 64.57, "global": false})"},
    {"OpenAI", 120ms,
     {{"x-ratelimit-remaining-requests", "0"}, {"x-ratelimit-reset-requests", "120ms"},
      {"x-ratelimit-remaining-tokens", "149984"}, {"x-ratelimit-reset-tokens", "6m0s"}}},
    {"Groq, both spent", 179560ms,
     {{"x-ratelimit-remaining-requests", "0"}, {"x-ratelimit-reset-requests", "2m59.56s"},
      {"x-ratelimit-remaining-tokens", "0"}, {"x-ratelimit-reset-tokens", "7.66s"}}},
    {"Anthropic", 3s,
     {{"anthropic-ratelimit-requests-remaining", "49"},
      {"anthropic-ratelimit-requests-reset", "2033-11-06T08:50:37Z"},
      {"anthropic-ratelimit-output-tokens-remaining", "0"},
      {"anthropic-ratelimit-output-tokens-reset", "2033-11-06T08:49:40Z"}}},
    {"Gemini", 45838ms, {json}, R"({"error": {"details": [{"retryDelay": "45.837906927s"}]}})"},
    {"Cerebras", 11383ms,
     {{"x-ratelimit-remaining-tokens-minute", "0"}, {"x-ratelimit-reset-tokens-minute", "11.382867097855"}}},
    {"OpenRouter", 10s, {{"X-RateLimit-Remaining", "0"}, {"X-RateLimit-Reset", in_ten_seconds + "000"}}},
    {"Jira", 23s, {{"X-RateLimit-Remaining", "0"}, {"X-RateLimit-Reset", "2033-11-06T08:50Z"}}},
    {"Reddit", 53s, {{"X-Ratelimit-Remaining", "0.0"}, {"X-Ratelimit-Reset", "53"}}},
    {"X", 1h,
     {{"x-rate-limit-remaining", "3"}, {"x-rate-limit-reset", in_ten_seconds},
      {"x-user-limit-24hour-remaining", "0"}, {"x-user-limit-24hour-reset", "2014883377"}}},
  };
  // clang-format on
  for (const Refusal& refusal : refusals) {
    CAPTURE(refusal.api);
    const Outcome outcome = assess({}, response(refusal.status, refusal.headers, refusal.body), wall_now);
    CHECK(outcome.hint == refusal.wait);
    CHECK(outcome.retryable);
    CHECK(outcome.reach == Reach::turned_away);
  }
}

TEST_CASE("a body is no hint unless it is the JSON of a rate limit") {
  const Headers json{{"Content-Type", "application/json"}};
  const std::string asks = R"({"retry_after": 5})";
  CHECK_FALSE(assess({}, response(503, json, asks), wall_now).hint);
  CHECK_FALSE(assess({}, response(403, json, asks), wall_now).retryable);
  CHECK_FALSE(assess({}, response(429, {{"Content-Type", "text/html"}}, asks), wall_now).hint);
  CHECK_FALSE(assess({}, response(429, json, R"({"retry_after": null})"), wall_now).hint);
  CHECK_FALSE(assess({}, response(429, json, R"({"retry_after")"), wall_now).hint);
}

TEST_CASE("retry_after: false ignores the wait but still knows the request was turned away") {
  const Outcome outcome =
      assess({.retry_after = {.enabled = false}}, response(503, {{"Retry-After", "2"}}), wall_now);
  CHECK_FALSE(outcome.hint);
  CHECK(outcome.reach == Reach::turned_away);
}

}  // namespace
}  // namespace retry_proxy::test
