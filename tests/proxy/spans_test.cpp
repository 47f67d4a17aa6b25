#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>
#include <set>

#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

const std::string tracing_on = "tracing: 'http://collector'\n";

// A span's own texts and its attributes together. What it lacks reads as "".
using FlatSpan = std::map<std::string, std::string>;

std::vector<FlatSpan> take_spans(Rig& rig) {
  rig.settle();
  std::vector<FlatSpan> spans;
  while (rig.spans.batches() > 0) {
    const boost::json::value batch = boost::json::parse('[' + rig.spans.take().text + ']');
    for (const auto& source : batch.as_array()) {
      FlatSpan& span = spans.emplace_back();
      for (const auto& member : source.as_object()) {
        if (const auto* text = member.value().if_string()) span[member.key()] = *text;
      }
      for (const auto& attribute : source.at("attributes").as_array()) {
        const auto& value = attribute.at("value").as_object().begin()->value();
        const auto* text = value.if_string();
        span[attribute.at("key").as_string().c_str()] = text != nullptr ? std::string(*text)
                                                        : value.is_bool()
                                                            ? "true"
                                                            : std::to_string(std::lround(value.as_double()));
      }
      CHECK(source.as_object().contains("status") == span.contains("error.type"));
    }
  }
  return spans;
}

std::int64_t ms_between(const std::string& start, const std::string& end) {
  return (std::stoll(end) - std::stoll(start)) / 1'000'000;
}

std::string traceparent_for(FlatSpan& span) { return "00-" + span["traceId"] + '-' + span["spanId"] + "-01"; }

TEST_CASE("spans lie where their attempts did, with the backoff between them") {
  Rig rig(tracing_on + "retry_config: {initial_delay: 100ms, jitter: false}");
  rig.request();
  rig.advance(7ms);
  rig.respond(503);
  rig.advance(120ms);
  rig.respond(200);
  auto spans = take_spans(rig);
  REQUIRE(spans.size() == 3);
  const std::string arrival = spans[0]["startTimeUnixNano"];
  CHECK(ms_between(arrival, spans[0]["endTimeUnixNano"]) == 127);
  CHECK(ms_between(arrival, spans[1]["endTimeUnixNano"]) == 7);
  CHECK(ms_between(arrival, spans[2]["startTimeUnixNano"]) == 107);
  CHECK(spans[0]["retry_proxy.wait.backoff_ms"] == "100");
  CHECK(spans[1]["retry_proxy.wait.backoff_ms"] == "");
  CHECK(spans[2]["retry_proxy.wait.backoff_ms"] == "100");
}

TEST_CASE("a wait for a quota or a slot is told by its cause") {
  Rig rig("upstream: {url: 'http://app', rate_limit: 1/s, concurrency: {limit: 1, max_wait: 1m}}\n" +
          tracing_on);
  rig.request();
  rig.request();
  rig.advance(1'500ms);
  rig.respond(200);
  take_spans(rig);
  rig.respond(200);
  for (FlatSpan& span : take_spans(rig)) {
    CHECK(std::stoi(span["retry_proxy.wait.quota_ms"]) >= 1'000);
    CHECK(std::stoi(span["retry_proxy.wait.quota_ms"]) + std::stoi(span["retry_proxy.wait.queue_ms"]) ==
          1'500);
  }
}

TEST_CASE("the loser of a race is cancelled, which is no error") {
  Rig rig(tracing_on + "retry_config: {hedge: {after: 50ms}}");
  rig.request();
  rig.advance(60ms);
  rig.respond(200);
  auto spans = take_spans(rig);
  REQUIRE(spans.size() == 3);
  CHECK(spans[1]["retry_proxy.outcome"] == "cancelled");
  CHECK(spans[1]["error.type"] == "");
  CHECK(spans[2]["retry_proxy.hedge"] == "true");
  CHECK(spans[2]["http.request.resend_count"] == "1");
}

TEST_CASE("each attempt has the route and the URL that it was sent by, also after a reload") {
  Rig rig(tracing_on + R"(
routes:
  - {name: a, match: {prefix: /api}, strip_prefix: true, retry_config: {attempts: 1, on_failure: continue}}
  - name: b
    retry_config: {attempts: 1, on_failure: {fallback: {upstream: 'http://spare:81/v2'}}}
)");
  rig.request("GET", "/api/x?key=s3cret");
  rig.respond(503);
  rig.respond(503);
  rig.reload("");
  rig.fallback.calls.at(0).respond(200, "", {});
  auto spans = take_spans(rig);
  REQUIRE(spans.size() == 4);
  CHECK(spans[0]["retry_proxy.fallback"] == "upstream");
  CHECK(spans[1]["retry_proxy.route"] + spans[1]["url.full"] == "ahttp://app/x");
  CHECK(spans[2]["retry_proxy.route"] + spans[2]["url.full"] == "bhttp://app/api/x");
  CHECK(spans[3]["url.full"] == "http://spare:81/v2/api/x");
  CHECK(spans[3]["retry_proxy.fallback"] == "upstream");
  CHECK(spans[3]["http.request.resend_count"] == "2");
  CHECK(rig.fallback.calls.at(0).header("traceparent") == traceparent_for(spans[3]));
}

TEST_CASE("a client that leaves before its answer was sent no status") {
  Rig rig(tracing_on);
  rig.request().become(Presence::gone);
  auto spans = take_spans(rig);
  REQUIRE(spans.size() == 2);
  CHECK(spans[0]["error.type"] == "client_gone");
  CHECK(spans[0]["http.response.status_code"] == "");
  CHECK(spans[1]["error.type"] == "");
}

TEST_CASE("of a great many attempts, the spans that are missing are counted") {
  Rig rig(tracing_on +
          "retry_config: {attempts: 1005, backoff: fixed, initial_delay: 1ms, jitter: false, "
          "throttle: off}");
  rig.request();
  for (int i = 0; i < 1'005; ++i) {
    rig.respond(503);
    rig.advance(1ms);
  }
  auto spans = take_spans(rig);
  std::set<std::string> ids;
  for (FlatSpan& span : spans) ids.insert(span["spanId"]);
  CHECK(ids.size() == 1'001);
  CHECK(rig.spans.counts().too_many_attempts == 5);
  CHECK(spans.back()["http.request.resend_count"] == "1004");
  CHECK(rig.last_call().header("traceparent") == traceparent_for(spans.back()));
}

TEST_CASE("a full queue drops whole requests, and counts each span") {
  Rig rig(tracing_on);
  constexpr std::size_t requests = 1'500;
  for (std::size_t i = 0; i < requests; ++i) {
    rig.request("GET", '/' + std::string(1'000, 'x'));
    rig.respond(200);
  }
  CHECK(rig.spans.batches() == tracing::SpanQueue::most_batches);
  const std::size_t kept = take_spans(rig).size();
  CHECK(kept % 2 == 0);
  CHECK(kept + rig.spans.counts().queue_full == 2 * requests);
  rig.request();
  rig.respond(200);
  CHECK(take_spans(rig).size() == 2);
}

}  // namespace
}  // namespace retry_proxy::testing
