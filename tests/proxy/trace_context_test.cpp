#include <doctest/doctest.h>

#include <boost/json/parse.hpp>

#include "proxy/tracing/otlp_json.hpp"
#include "proxy/tracing/trace.hpp"
#include "tests/support/fake_streams.hpp"

namespace retry_proxy::testing {
namespace {

const std::string both_ids = "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-";

TEST_CASE("a traceparent is read by W3C's rules") {
  const auto flags_of = [](const std::string& text) {
    const auto parent = tracing::parse_traceparent(text);
    return parent ? parent->flags : -1;
  };
  CHECK(flags_of("00" + both_ids + "00") == 0);
  CHECK(flags_of("00" + both_ids + "09") == 1);
  CHECK(flags_of("00" + both_ids + "fe") == 2);
  CHECK(flags_of("cc" + both_ids + "01") == 1);
  CHECK(flags_of("cc" + both_ids + "01-more") == 1);
  for (const std::string& bad :
       {"cc" + both_ids + "01more", "00" + both_ids + "01-more", "ff" + both_ids + "01",
        "00" + both_ids + "1", "00-" + std::string(32, '0') + "-00f067aa0ba902b7-01",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-" + std::string(16, '0') + "-01", std::string()})
    CHECK_MESSAGE(flags_of(bad) == -1, bad);
  for (std::size_t i = 0; i < 55; ++i) {
    for (const char wrong : {'/', ':', '`', 'g', 'A', '\xe1'}) {
      std::string text = "00" + both_ids + "01";
      text[i] = wrong;
      CHECK_MESSAGE(flags_of(text) == -1, text);
    }
  }
  const std::string valid = "00" + both_ids + "01";
  CHECK(tracing::trace_parent_of(fields_of({{"TraceParent", valid}})));
  CHECK(!tracing::trace_parent_of(fields_of({{"traceparent", valid}, {"traceparent", valid}})));
}

TEST_CASE("a span's trace state is the valid list, in whole members") {
  const auto state_of = [](const std::string& one, const std::string& other) {
    return tracing::trace_state_of(fields_of({{"tracestate", one}, {"tracestate", other}}));
  };
  CHECK(state_of("a=1 , ,t@v= x", "b=2") == "a=1,t@v= x,b=2");
  for (const std::string bad : {"A=1", "b", "b=", "=1", "@b=1", "b=1=2", "b=\xff"})
    CHECK_MESSAGE(state_of("a=1", bad).empty(), bad);
  const std::string large = "a=" + std::string(256, 'x');
  CHECK(state_of(large, "b" + large + ",c=1") == large + ",c=1");
}

TEST_CASE("sample is the share of requests without a traceparent that is traced") {
  Random random(1);
  const auto traced = [&](double sample, const Headers& headers) {
    int count = 0;
    for (int i = 0; i < 10'000; ++i) {
      Fields fields = fields_of(headers);
      if (tracing::Trace::begin(fields, sample, random)) ++count;
    }
    return count;
  };
  CHECK(traced(0, {}) == 0);
  CHECK(std::abs(traced(0.01, {}) - 100) < 30);
  CHECK(traced(1, {}) == 10'000);
  CHECK(traced(0, {{"traceparent", "00" + both_ids + "01"}}) == 10'000);
  CHECK(traced(1, {{"traceparent", "00" + both_ids + "00"}}) == 0);
}

std::string as_exported(const std::string& text) {
  tracing::SpanWriter out;
  out.begin({.name = text});
  out.add_text("key", text);
  out.end("type", text);
  // This parser refuses what is not UTF-8.
  return std::string(boost::json::parse(out.text()).at("name").as_string());
}

TEST_CASE("any bytes make valid JSON of bounded size") {
  CHECK(as_exported("a\"\\ é") == "a\"\\ é");
  CHECK(as_exported("a\n\xff\xed\xa0\x80") == "a%0A%FF%ED%A0%80");
  CHECK(as_exported(std::string(1'023, 'x') + "é") == std::string(1'023, 'x'));
  Random random(1);
  for (int i = 0; i < 2'000; ++i) {
    std::string text(random.below(i % 100 == 0 ? 5'000 : 5), '\0');
    for (char& c : text) c = static_cast<char>(random.next());
    CHECK(as_exported(text).size() <= 3 << 10);
  }
}

}  // namespace
}  // namespace retry_proxy::testing
