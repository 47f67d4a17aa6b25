#include "proxy/tracing/otlp_json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>

#include "config/scalars.hpp"

namespace retry_proxy::tracing {
namespace {

constexpr std::size_t longest_text = 1 << 10;
constexpr std::size_t usual_request_size = 3 << 10;

constexpr auto plain_bytes = [] {
  std::array<bool, 256> plain{};
  for (char c = ' '; c <= '~'; ++c) plain[c] = c != '"' && c != '\\';
  return plain;
}();

constexpr auto is_plain = [](char c) { return plain_bytes[static_cast<unsigned char>(c)]; };
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

// Writes the inside of a JSON string.
void append_escaped(std::string& out, std::string_view whole) {
  std::string_view text = whole.substr(0, longest_text);
  if (std::ranges::all_of(text, is_plain)) return void(out += text);
  const bool is_utf8 = config::is_utf8(whole);
  // The cut must not split a character.
  while (is_utf8 && text.size() < whole.size() && (whole[text.size()] & 0xc0) == 0x80) text.remove_suffix(1);
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out.append({'\\', c});
    } else if (is_plain(c) || (is_utf8 && !is_ascii(c))) {
      out += c;
    } else {
      out.append({'%', "0123456789ABCDEF"[c >> 4 & 15], "0123456789ABCDEF"[c & 15]});
    }
  }
}

void append_number(std::string& out, std::int64_t number) {
  const fmt::format_int digits(number);
  out.append(digits.data(), digits.size());
}

void append_time(std::string& out, WallTime time) {
  append_number(out, std::chrono::nanoseconds(time.time_since_epoch()).count());
}

void append_resource_attribute(std::string& out, std::string_view key, std::string_view value) {
  out += out.back() == '[' ? R"({"key":")" : R"(,{"key":")";
  append_escaped(out, key);
  out += R"(","value":{"stringValue":")";
  append_escaped(out, value);
  out += "\"}}";
}

}  // namespace

void SpanWriter::begin(const SpanHead& head) {
  text_.reserve(std::max(text_.capacity(), usual_request_size));
  if (count_++ > 0) text_ += ',';
  text_.append(R"({"traceId":")").append(head.trace_id).append(R"(","spanId":")").append(head.span_id);
  if (!head.parent_id.empty()) text_.append(R"(","parentSpanId":")").append(head.parent_id);
  if (!head.trace_state.empty()) append_escaped(text_.append(R"(","traceState":")"), head.trace_state);
  append_escaped(text_.append(R"(","name":")"), head.name);
  append_number(text_.append(R"(","kind":)"), static_cast<int>(head.kind));
  append_time(text_.append(R"(,"startTimeUnixNano":")"), head.start);
  append_time(text_.append(R"(","endTimeUnixNano":")"), head.start + head.took);
  text_ += R"(","attributes":[)";
}

void SpanWriter::begin_attribute(std::string_view key, std::string_view type_and_opening) {
  if (text_.back() != '[') text_ += ',';
  text_.append(R"({"key":")").append(key).append(R"(","value":{)").append(type_and_opening);
}

void SpanWriter::add_text(std::string_view key, std::string_view text) {
  if (text.empty()) return;
  begin_attribute(key, R"("stringValue":")");
  append_escaped(text_, text);
  text_ += "\"}}";
}

void SpanWriter::add_flag(std::string_view key, bool is_set) {
  if (is_set) begin_attribute(key, R"("boolValue":true}})");
}

void SpanWriter::add_milliseconds(std::string_view key, Elapsed time) {
  const std::int64_t microseconds = time / std::chrono::microseconds(1);
  if (microseconds <= 0) return;
  begin_attribute(key, R"("doubleValue":)");
  text_ += fmt::format("{}.{:03}}}}}", microseconds / 1'000, microseconds % 1'000);
}

void SpanWriter::add_number(std::string_view key, std::int64_t number) {
  begin_attribute(key, R"("intValue":")");
  append_number(text_, number);
  text_ += "\"}}";
}

void SpanWriter::end(std::string_view error_type, std::string_view message) {
  if (error_type.empty()) return void(text_ += "]}");
  add_text("error.type", error_type);
  text_ += R"(],"status":{"code":2)";
  if (!message.empty()) {
    append_escaped(text_.append(R"(,"message":")"), message);
    text_ += '"';
  }
  text_ += "}}";
}

void SpanWriter::clear() {
  text_.clear();
  count_ = 0;
}

std::string batch_opening(const config::Tracing& settings) {
  std::string text = R"({"resourceSpans":[{"resource":{"attributes":[)";
  append_resource_attribute(text, "service.name", settings.service_name);
  for (const auto& [key, value] : settings.resource) append_resource_attribute(text, key, value);
  return text + R"(]},"scopeSpans":[{"scope":{"name":"retry-proxy","version":")" RETRY_PROXY_VERSION
                R"("},"spans":[)";
}

std::uint64_t rejected_spans_in(std::string_view response) {
  boost::json::error_code error;
  const boost::json::value whole = boost::json::parse(response, error);
  const boost::json::value* count = whole.find_pointer("/partialSuccess/rejectedSpans", error);
  if (count == nullptr) return 0;
  if (const auto* digits = count->if_string()) return parse_number<std::uint64_t>(*digits).value_or(0);
  return count->is_int64() ? std::max<std::int64_t>(count->get_int64(), 0) : 0;
}

}  // namespace retry_proxy::tracing
