#include "proxy/exchange/stream_watch.hpp"

#include <doctest/doctest.h>

#define ZLIB_CONST
#include <zlib.h>

#include "policies/random.hpp"

namespace retry_proxy::testing {
namespace {

using Finding = StreamWatch::Finding;

struct Packing {
  Coding coding;
  int window_bits;  // zlib's way to name a wrapper
};

constexpr Packing as_gzip{Coding::gzip, 16 + MAX_WBITS};
constexpr std::array<Packing, 4> packings{
    {{Coding::identity, 0}, as_gzip, {Coding::deflate, MAX_WBITS}, {Coding::deflate, -MAX_WBITS}}};

std::string packed(std::string_view text, Packing packing, int flush = Z_FINISH) {
  if (packing.coding == Coding::identity) return std::string(text);
  std::string bytes(text.size() + 1024, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(text.data()),
                  .avail_in = static_cast<uInt>(text.size()),
                  .next_out = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_out = static_cast<uInt>(bytes.size())};
  REQUIRE(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, packing.window_bits, 1, Z_DEFAULT_STRATEGY) ==
          Z_OK);
  deflate(&stream, flush);
  bytes.resize(stream.total_out);
  deflateEnd(&stream);
  return bytes;
}

std::string with_line_ends(std::string_view text, std::string_view line_end) {
  std::string result;
  for (const char& c : text) result += c == '\n' ? line_end : std::string_view(&c, 1);
  return result;
}

const StreamSettings& on_deltas() {
  static const StreamSettings settings{.content = Pattern("delta")};
  return settings;
}

Finding finding_in(std::string_view bytes, const StreamSettings& settings = {},
                   EventFormat format = EventFormat::server_sent, Coding coding = Coding::identity) {
  StreamWatch watch(settings, format, coding);
  watch.take(bytes);
  return watch.finding();
}

Finding finding_at_end(std::string_view bytes, bool is_marked, Coding coding = Coding::identity) {
  StreamWatch watch(on_deltas(), EventFormat::server_sent, coding);
  watch.take(bytes);
  watch.take_end(is_marked);
  return watch.finding();
}

struct SampleStream {
  EventFormat format;
  std::string text;
  Finding finding;
  std::string error;
};

// Each piece of a stream is drawn with what it means, so the finding is known without parsing.
SampleStream any_stream(Random& random) {
  using enum EventFormat;
  using enum Finding;
  static const std::vector<SampleStream> pieces{
      {server_sent, ": delta \"error\"\n\n", none_yet},
      {server_sent, "\n", none_yet},
      {server_sent, "event: ping\ndata: {\"error\": null}\n\n", none_yet},
      {server_sent, "retry: 5\n\n", none_yet},
      {server_sent, "data: {\"a\": {\"error\": 1}}\n\n", none_yet},
      {server_sent, "event:delta\ndata:é\n\n", content},
      {server_sent, "data:a\n: x\nid: 7\ndata\nevent:error\n\n", error,
       "event: error\nid: 7\ndata: a\ndata: "},
      {server_sent, "data: {\"error\":\ndata: \"delta\"}\n\n", error, "data: {\"error\":\ndata: \"delta\"}"},
      {server_sent, "{\n \"error\": {}\n}\n\n", error, "{\n \"error\": {}\n}"},
      {json_lines, " \n", none_yet},
      {json_lines, "{\"status\": \"error\"}\n", none_yet},
      {json_lines, "{\"delta\": 1}\n", content},
      {json_lines, "\x1e{\"error\": \"busy\"}\n", error, R"({"error": "busy"})"}};
  SampleStream stream{random.below(3) == 0 ? json_lines : server_sent,
                      random.below(3) == 0 ? "\xEF\xBB\xBF" : "", none_yet};
  for (auto left = 1 + random.below(4); left > 0;) {
    const SampleStream& piece = pieces[random.below(pieces.size())];
    if (piece.format != stream.format) continue;
    --left;
    stream.text += piece.text;
    if (stream.finding != none_yet) continue;
    stream.finding = piece.finding;
    stream.error = piece.error;
  }
  return stream;
}

bool is_found_in_pieces(const SampleStream& stream, Coding coding, std::string_view bytes, std::size_t first,
                        std::size_t each_later) {
  StreamWatch watch(on_deltas(), stream.format, coding);
  watch.take(bytes.substr(0, first));
  for (std::size_t at = first; at < bytes.size(); at += each_later) watch.take(bytes.substr(at, each_later));
  return watch.finding() == stream.finding && watch.error() == stream.error;
}

}  // namespace

TEST_CASE("a stream's finding is the same at every split, line end and coding") {
  Random random(1);
  for (int round = 0; round < 30; ++round) {
    const SampleStream stream = any_stream(random);
    for (const std::string_view line_end : {"\n", "\r", "\r\n"}) {
      for (const Packing packing : packings) {
        const std::string bytes = packed(with_line_ends(stream.text, line_end), packing, Z_SYNC_FLUSH);
        INFO(stream.text, " with ", line_end.size(), " and ", packing.window_bits);
        REQUIRE(is_found_in_pieces(stream, packing.coding, bytes, 0, 1));
        for (std::size_t split = 0; split < bytes.size(); ++split)
          REQUIRE(is_found_in_pieces(stream, packing.coding, bytes, split, bytes.size()));
      }
    }
  }
}

TEST_CASE("an event is whole at the CR of its blank line, and not at the LF of a CRLF") {
  CHECK(finding_in("data: a\r\n") == Finding::none_yet);
  CHECK(finding_in("data: a\r\n\r") == Finding::content);
}

TEST_CASE("with no pattern for content, any event with data is content") {
  CHECK(finding_in(": hi\n\nretry: 1\n\nid: 1\n\nevent: ping\n\n") == Finding::none_yet);
  CHECK(finding_in("event: ping\ndata: {}\n\n") == Finding::content);
  CHECK(finding_in("event: error\n\n") == Finding::error);
}

TEST_CASE("only a top-level error that says something is an error") {
  for (const char* json : {R"({"error":{"code":1}})", R"({"a":[],"error":"busy"})", R"( {"error":true})",
                           R"({"error":503})", "{\"error\":\"\xff\"}"})
    CHECK(finding_in(std::string(json) + "\n", {}, EventFormat::json_lines) == Finding::error);
  for (const char* json : {R"({"error":null})", R"({"error":false})", R"({"error":""})", R"({"error":0})",
                           R"({"a":{"error":1}})", R"({"a":"\"error\":1"})", R"(["error"])", R"("error": 1)"})
    CHECK(finding_in(std::string(json) + "\n", {}, EventFormat::json_lines) == Finding::content);
}

TEST_CASE("a pattern for errors replaces the default") {
  const StreamSettings settings{.content = Pattern("delta"), .error = Pattern("^data: busy$")};
  CHECK(finding_in("event: error\ndata: {\"error\": 1}\n\n", settings) == Finding::none_yet);
  CHECK(finding_in("data:busy\r\n\r\n", settings) == Finding::error);
}

TEST_CASE("an end with no content is an answer only if it is marked and comes between events") {
  for (const char* text : {"", "data: start\n\n", "data: start\n\n: ping"}) {
    CHECK(finding_at_end(text, true) == Finding::empty_answer);
    CHECK(finding_at_end(text, false) == Finding::cut);
  }
  for (const char* text : {"da", "data: start", "data: start\n"})
    CHECK(finding_at_end(text, true) == Finding::cut);
  CHECK(finding_at_end(packed("data: start\n\n", as_gzip), true, Coding::gzip) == Finding::empty_answer);
  CHECK(finding_at_end(packed("data: start\n\n", as_gzip, Z_SYNC_FLUSH), true, Coding::gzip) == Finding::cut);
}

TEST_CASE("a last event counts if it lacks only its line ends") {
  const std::string event = "event: delta\ndata: {\"a\": [true, null, -1.5e3, \"\\u00e9é\"]}";
  for (std::size_t size = 1; size < event.size(); ++size) {
    INFO(event.substr(0, size));
    CHECK(finding_at_end(event.substr(0, size), true) == Finding::cut);
  }
  CHECK(finding_at_end(event, false) == Finding::content);
  CHECK(finding_at_end("{\n  \"error\": {\"code\": 503}\n}\n", true) == Finding::error);
}

TEST_CASE("the watch reads through a series of gzip members, and gives up on corrupt ones") {
  const std::string start = packed("data: start\n\n", as_gzip);
  const auto finding = [](const std::string& bytes) {
    return finding_in(bytes, on_deltas(), EventFormat::server_sent, Coding::gzip);
  };
  CHECK(finding(start + packed("data: delta\n\n", as_gzip)) == Finding::content);
  CHECK(finding(start + "data: delta\n\n") == Finding::unreadable);
}

TEST_CASE("the watch ends at its bound, however small the bytes are packed") {
  const std::string error = "\n\nevent: error\n\n";
  const std::string fits = ":" + std::string(StreamWatch::most_watched - error.size() - 1, 'x') + error;
  for (const Packing packing : {packings.front(), as_gzip}) {
    CHECK(finding_in(packed(fits, packing), {}, EventFormat::server_sent, packing.coding) == Finding::error);
    CHECK(finding_in(packed(":" + fits, packing), {}, EventFormat::server_sent, packing.coding) ==
          Finding::unreadable);
  }
}

}  // namespace retry_proxy::testing
