#include "policies/quota/quota_headers.hpp"

#include <fmt/format.h>

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

// A quarter of a second after Sun, 06 Nov 2033 08:49:37 GMT.
constexpr WallTime arrival{2'014'879'777'250ms};

// Reports read as "name remaining/limit", "in" a relative reset or "at" a dated one, "per" window, and flags.
std::string quotas_in(const Headers& fields) {
  QuotaHeaders headers;
  for (const auto& [name, value] : fields) headers.add(name, value);
  std::string text;
  for (const QuotaReport& report : headers.reports(arrival)) {
    text += fmt::format("{}{} {}", text.empty() ? "" : " | ", report.name, report.remaining);
    if (report.limit) text += fmt::format("/{}", *report.limit);
    if (report.reset) {
      text +=
          fmt::format(" {} {}{}~{}", report.is_reset_dated ? "at" : "in", *report.reset < 0ms ? "-" : "",
                      format_duration(std::chrono::abs(*report.reset)), format_duration(report.reset_error));
    }
    if (report.window) text += " per " + format_duration(*report.window);
    if (!report.counts_requests) text += " weighed";
    if (report.is_usually_bucket) text += " bucket";
  }
  return text;
}

// The three usual fields. A * in the pattern stands for the role, and an empty value leaves its field out.
Headers trio(const std::string& pattern, const std::string& limit, const std::string& remaining,
             const std::string& reset = "") {
  Headers fields;
  for (const auto& [role, value] : Headers{{"limit", limit}, {"remaining", remaining}, {"reset", reset}}) {
    if (!value.empty()) fields.emplace_back(std::string(pattern).replace(pattern.find('*'), 1, role), value);
  }
  return fields;
}

Headers operator+(Headers first, const Headers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Headers one_field(const std::string& name, const std::string& value) { return {{name, value}}; }

TEST_CASE("other headers report no quota") {
  CHECK(quotas_in({}).empty());
  CHECK(quotas_in({{"Date", "soon"},
                   {"", ""},
                   {"x-request-id", "7"},
                   {"x-ratelimiter-remaining", "7"},
                   {"x-ratelimit-remainings", "7"},
                   {"x-ratelimit-", "7"},
                   {"Retry-After", "7"}})
            .empty());
}

TEST_CASE("the IETF's drafts up to 7 find their window by the limit") {
  CHECK(quotas_in(trio("RateLimit-*", "100", "50", "5")) == "requests 50/100 in 5s~1s");
  CHECK(quotas_in(trio("RateLimit-*", "100, 100;w=60", "50", "5")) == "requests 50/100 in 5s~1s per 1m");
  const Headers policy = one_field("RateLimit-Policy", "100;w=60");
  CHECK(quotas_in(trio("RateLimit-*", "100", "50", "5") + policy) == "requests 50/100 in 5s~1s per 1m");
  CHECK(quotas_in(trio("RateLimit-*", "", "50") + policy) == "requests 50/100 per 1m");
  CHECK(quotas_in(trio("RateLimit-*", "70", "50") + policy) == "requests 50/70");
  CHECK(quotas_in(one_field("RateLimit", "limit=100, remaining=50, reset=5") + policy) ==
        "requests 50/100 in 5s~1s per 1m");
  CHECK(quotas_in(trio("RateLimit-*", "10, 10;w=1, 10;w=60", "5")) == "requests 5/10");
}

TEST_CASE("the IETF's later drafts name their quotas") {
  CHECK(quotas_in({{"RateLimit", R"("default";r=50;t=30)"}}) == "default 50 in 30s~1s");
  CHECK(quotas_in({{"RateLimit", R"("default";a=50;w=30)"}}) == "default 50 in 30s~1s");
  CHECK(quotas_in({{"RateLimit-Policy", R"("burst";q=100;w=60,"daily";q=1000;w=86400)"},
                   {"RateLimit", R"("daily";r=9;t=80, burst;r=0)"}}) ==
        "daily 9/1000 in 1m20s~1s per 1d | burst 0/100 per 1m");
  CHECK(quotas_in({{"RateLimit", R"("a, \"b;r=1";r=2)"},
                   {"RateLimit", R"("c";r=3)"},
                   {"RateLimit-Policy", R"("c";q=4)"},
                   {"RateLimit-Policy", R"("a, \"b;r=1";q=5)"}}) == R"(a, \"b;r=1 2/5 | c 3/4)");
  CHECK(quotas_in({{"RateLimit-Policy", R"("size";q=65535;qu="content-bytes";w=10;pk=:QXBwLTk5OQ==:)"},
                   {"RateLimit-Policy", R"("open";q=4;qu="concurrent-requests", "calls";q=9;qu="requests")"},
                   {"RateLimit", R"("size";r=300, "open";r=3, "calls";r=8)"}}) ==
        "size 300/65535 per 10s weighed | calls 8/9");
}

TEST_CASE("express-rate-limit's one quota comes out once, in every mode") {
  const Headers legacy =
      trio("X-RateLimit-*", "20", "19", "2014879780") + one_field("Date", "Sun, 06 Nov 2033 08:49:37 GMT");
  const Headers policy = one_field("RateLimit-Policy", "20;w=2");
  const Headers draft_8{{"RateLimit", R"("20-in-2sec"; r=19; t=2)"},
                        {"RateLimit-Policy", R"("20-in-2sec"; q=20; w=2; pk=:MTJjYTE3YjQ5YWYy:)"}};
  CHECK(quotas_in(legacy) == "requests 19/20 at 2.75s~1s");
  for (const Headers& before : {Headers{}, legacy}) {
    CHECK(quotas_in(before + policy + trio("RateLimit-*", "20", "19", "2")) ==
          "requests 19/20 in 2s~1s per 2s");
    CHECK(quotas_in(before + policy + one_field("RateLimit", "limit=20, remaining=19, reset=2")) ==
          "requests 19/20 in 2s~1s per 2s");
    CHECK(quotas_in(before + draft_8) == "20-in-2sec 19/20 in 2s~1s per 2s");
  }
}

TEST_CASE("OpenAI and Groq report buckets") {
  CHECK(quotas_in(trio("x-ratelimit-*-requests", "60", "59", "1s") +
                  trio("x-ratelimit-*-tokens", "150000", "149984", "6m0s") +
                  trio("x-ratelimit-*-project-tokens", "60000", "57000", "12ms")) ==
        "requests 59/60 in 1s~10ms bucket | tokens 149984/150000 in 6m~10ms weighed bucket | "
        "project-tokens 57000/60000 in 12ms~1ms weighed bucket");
  CHECK(quotas_in(trio("x-ratelimit-*-requests", "14400", "14370", "2m59.56s")) ==
        "requests 14370/14400 in 2m59.56s~10ms bucket");
}

TEST_CASE("Azure OpenAI may leave out nearly everything") {
  CHECK(quotas_in(trio("x-ratelimit-*-requests", "", "119") + trio("x-ratelimit-*-tokens", "", "119342")) ==
        "requests 119 | tokens 119342 weighed");
  CHECK(quotas_in(trio("x-ratelimit-*-tokens", "-1", "-1", "0")).empty());
  CHECK(quotas_in(trio("x-ratelimit-*-requests", "5", "4", "12") +
                  one_field("x-ratelimit-renewalperiod-requests", "60")) ==
        "requests 4/5 in 12s~1s per 1m bucket");
}

TEST_CASE("Cerebras and Mistral put the window in the name") {
  CHECK(quotas_in(trio("x-ratelimit-*-requests-day", "14400", "14399", "33011.382867") +
                  trio("x-ratelimit-*-tokens-minute", "60000", "59000", "11.5")) ==
        "requests-day 14399/14400 in 9h10m11.383s~10ms per 1d | "
        "tokens-minute 59000/60000 in 11.5s~10ms per 1m weighed");
  CHECK(quotas_in(trio("x-ratelimit-*-req-10-second", "60", "59")) == "req-10-second 59/60 per 10s");
  CHECK(quotas_in(trio("ratelimitbysize-*", "500000", "499900", "28") +
                  trio("x-ratelimitbysize-*-minute", "500000", "499900")) ==
        "tokens-minute 499900/500000 in 28s~1s per 1m weighed");
}

TEST_CASE("Anthropic dates its buckets, and its priority tier does not bind") {
  CHECK(quotas_in(trio("anthropic-ratelimit-requests-*", "50", "49", "2033-11-06T08:49:39Z") +
                  trio("anthropic-ratelimit-input-tokens-*", "8000", "8000", "2033-11-06T08:49:37Z") +
                  trio("anthropic-ratelimit-output-tokens-*", "8000", "8000", "2033-11-06T08:49:37Z") +
                  trio("anthropic-ratelimit-tokens-*", "16000", "16000") +
                  trio("anthropic-priority-input-tokens-*", "10000", "0", "2033-11-06T08:49:59Z")) ==
        "requests 49/50 at 1.75s~1s bucket | input-tokens 8000/8000 at -250ms~1s weighed bucket | "
        "output-tokens 8000/8000 at -250ms~1s weighed bucket | tokens 16000/16000 weighed bucket");
}

TEST_CASE("GitHub, GitLab, Discord and Datadog name the quota in a field of its own") {
  const Headers usual = trio("x-ratelimit-*", "5000", "4999", "2014879787");
  CHECK(quotas_in(usual + Headers{{"x-ratelimit-used", "1"}, {"x-ratelimit-resource", "core"}}) ==
        "core 4999/5000 at 9.75s~1s");
  CHECK(quotas_in(usual + one_field("x-ratelimit-resource", "graphql")) ==
        "graphql 4999/5000 at 9.75s~1s weighed");
  CHECK(quotas_in(trio("RateLimit-*", "60", "0", "2014879787") +
                  Headers{{"RateLimit-Name", "throttle_authenticated_web"},
                          {"RateLimit-Observed", "67"},
                          {"RateLimit-ResetTime", "Sun, 06 Nov 2033 08:49:47 GMT"}}) ==
        "throttle_authenticated_web 0/60 at 9.75s~1s");
  CHECK(quotas_in(trio("X-RateLimit-*", "5", "0", "2014879787.123") +
                  Headers{{"X-RateLimit-Reset-After", "9.57"}, {"X-RateLimit-Bucket", "abcd1234"}}) ==
        "abcd1234 0/5 in 9.57s~10ms");
  CHECK(quotas_in(trio("X-RateLimit-*", "100", "99", "7") +
                  Headers{{"X-RateLimit-Period", "10"}, {"X-RateLimit-Name", "query"}}) ==
        "query 99/100 in 7s~1s per 10s");
}

TEST_CASE("Okta, X, Reddit, Docker Hub, HubSpot, Sentry and Azure each have their own way") {
  CHECK(quotas_in(trio("X-Rate-Limit-*", "900", "3", "2014879787") +
                  trio("x-user-limit-24hour-*", "17", "16") + trio("x-app-limit-24hour-*", "17", "2")) ==
        "requests 3/900 at 9.75s~1s | user-24hour 16/17 per 1d | app-24hour 2/17 per 1d");
  CHECK(quotas_in(trio("X-Ratelimit-*", "", "596.0", "53") + one_field("X-Ratelimit-Used", "4")) ==
        "requests 596/600 in 53s~1s");
  CHECK(quotas_in(trio("ratelimit-*", "100;w=21600", "76;w=21600")) == "requests 76/100 per 6h");
  CHECK(quotas_in({{"X-HubSpot-RateLimit-Daily", "250000"},
                   {"X-HubSpot-RateLimit-Daily-Remaining", "7"},
                   {"X-HubSpot-RateLimit-Interval-Milliseconds", "10000"},
                   {"X-HubSpot-RateLimit-Max", "100"},
                   {"X-HubSpot-RateLimit-Remaining", "98"}}) ==
        "requests-daily 7/250000 per 1d | requests 98/100 per 10s");
  CHECK(quotas_in(trio("X-Sentry-Rate-Limit-*", "40", "39") +
                  trio("X-Sentry-Rate-Limit-Concurrent*", "25", "24")) == "requests 39/40");
  CHECK(quotas_in({{"x-ms-user-quota-remaining", "10"}, {"x-ms-user-quota-resets-after", "00:00:03"}}) ==
        "requests 10 in 3s~1s");
}

TEST_CASE("Kong's standard fields repeat one of its windows") {
  CHECK(quotas_in(trio("RateLimit-*", "10", "2", "47") + trio("X-RateLimit-*-Second", "5", "4") +
                  trio("X-RateLimit-*-Minute", "10", "2")) ==
        "requests-minute 2/10 in 47s~1s per 1m | requests-second 4/5 per 1s");
  CHECK(quotas_in(trio("X-RateLimit-*-Second", "5", "4") + trio("X-RateLimit-*-Minute", "5", "4") +
                  trio("RateLimit-*", "5", "4", "47")) ==
        "requests-second 4/5 per 1s | requests-minute 4/5 in 47s~1s per 1m");
}

TEST_CASE("Envoy reports the tightest of its quotas, so each has its own name") {
  const std::string policies = R"(, 10;w=1;name="per-ip", 1000;w=3600)";
  CHECK(quotas_in(trio("x-ratelimit-*", "10" + policies, "9", "1")) == "per-ip 9/10 in 1s~1s per 1s");
  CHECK(quotas_in(trio("x-ratelimit-*", "1000" + policies, "3", "9")) ==
        "requests-1h 3/1000 in 9s~1s per 1h");
}

TEST_CASE("a dated reset counts from our clock unless the response's Date contradicts it") {
  const auto with_date = [](const std::string& time) {
    return quotas_in(trio("X-RateLimit-*", "", "1", "2014879787000") +
                     one_field("date", "Sun, 06 Nov 2033 " + time + " GMT"));
  };
  CHECK(with_date("08:49:37") == "requests 1 at 9.75s~1ms");
  CHECK(with_date("08:49:36") == "requests 1 at 9.75s~1ms");
  CHECK(with_date("unreadable") == "requests 1 at 9.75s~1ms");
  CHECK(with_date("08:49:35") == "requests 1 at 11.5s~1.001s");
  CHECK(with_date("08:49:38") == "requests 1 at 8.5s~1.001s");
  CHECK(with_date("08:49:57") == "requests 1 at -10.5s~1.001s");
}

TEST_CASE("two limiters in a row report two quotas") {
  const Headers gateway = trio("X-RateLimit-*", "100", "99", "60");
  CHECK(quotas_in(gateway + trio("X-RateLimit-*", "5", "4", "1")) ==
        "requests 99/100 in 1m~1s | requests-2 4/5 in 1s~1s");
  CHECK(quotas_in(gateway + trio("RateLimit-*", "100", "99", "1")) ==
        "requests 99/100 in 1m~1s | requests-2 99/100 in 1s~1s");
  CHECK(quotas_in(gateway + gateway) == "requests 99/100 in 1m~1s");
  CHECK(quotas_in({{"RateLimit", "a;r=1, a;r=2, a;r=3"}, {"RateLimit-Policy", "a;q=4, a;q=5"}}) ==
        "a 1/4 | a-2 2/5 | a-3 3");
}

TEST_CASE("absurd and contradictory values are dropped or clamped") {
  const std::string huge(400, '9');
  for (const std::string remaining : {"", " ", "-1", "nan", "inf", "1e3", "many", "1,000"}) {
    CAPTURE(remaining);
    CHECK(quotas_in(trio("X-RateLimit-*", "10", remaining, "5")).empty());
    CHECK(quotas_in({{"RateLimit", "a;t=5;r=\"" + remaining + "\""}}).empty());
  }
  for (const std::string& limit : std::vector<std::string>{"0", "-1", "4", "unlimited", huge}) {
    CAPTURE(limit);
    CHECK(quotas_in(trio("X-RateLimit-*", limit, "5", "-1")) == "requests 5");
  }
  CHECK(quotas_in(trio("X-RateLimit-*", "0", "0")) == "requests 0");
  CHECK(quotas_in(trio("X-RateLimit-*", "9, 9;w=0", "5", "soon")) == "requests 5/9");
  CHECK(quotas_in(trio("X-RateLimit-*-Concurrent", "9", "5")).empty());
  CHECK(quotas_in(trio("X-RateLimit-*", "", huge, huge + "s") + one_field("X-RateLimit-Period", huge)) ==
        "requests 1000000000000000 in 36500d~10ms per 36500d");
  CHECK(quotas_in(trio("X-RateLimit-*", "", "1", "0001-01-01T00:00:00Z")) == "requests 1 at -36500d~1s");
}

TEST_CASE("names are short and printable, and reports are few") {
  const std::string name(40, 'n');
  CHECK(quotas_in({{"RateLimit", "\"caf\xc3\xa9\t\";r=1"}}) == "caf??\? 1");
  CHECK(quotas_in({{"RateLimit", name + "a;r=1, " + name + "b;r=2"}}) ==
        name.substr(0, 32) + " 1 | " + name.substr(0, 30) + "-2 2");
  Headers many;
  for (int count = 0; count < 100; ++count) many.emplace_back("X-RateLimit-Remaining", std::to_string(count));
  CHECK(quotas_in(many).ends_with("| requests-8 7"));
}

}  // namespace
}  // namespace retry_proxy::test
