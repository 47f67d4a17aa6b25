#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "config/config.hpp"
#include "policies/time.hpp"

// OTLP's JSON form, which differs from protobuf's usual one in that ids are hex and enums are numbers.
namespace retry_proxy::tracing {

enum class SpanKind : std::uint8_t { server = 2, client = 3 };

struct SpanHead {
  std::string_view trace_id;
  std::string_view span_id;
  std::string_view parent_id;  // empty for a root
  std::string_view trace_state;
  std::string_view name;
  SpanKind kind = SpanKind::server;
  WallTime start;
  Elapsed took{0};
};

// Writes spans as the items of a JSON array. A text may be any bytes: it is cut at 1 KiB, and what is not
// printable UTF-8 is percent-encoded, because a collector may refuse a whole batch for one such byte.
// Keys are written as they are.
class SpanWriter {
 public:
  void begin(const SpanHead& head);
  // An empty text, a false flag and a time under a microsecond are left out.
  void add_text(std::string_view key, std::string_view text);
  void add_flag(std::string_view key, bool is_set);
  void add_milliseconds(std::string_view key, Elapsed time);
  void add_number(std::string_view key, std::int64_t number);
  // With an error's type, the span has failed.
  void end(std::string_view error_type, std::string_view message = {});

  std::string_view text() const { return text_; }
  std::size_t count() const { return count_; }
  void clear();

 private:
  void begin_attribute(std::string_view key, std::string_view type_and_opening);

  std::string text_;
  std::size_t count_ = 0;
};

// An ExportTraceServiceRequest is this opening, some spans, and the closing.
std::string batch_opening(const config::Tracing& settings);
inline constexpr std::string_view batch_closing = "]}]}]}";

// Reads partialSuccess from an ExportTraceServiceResponse. Any other text gives zero.
std::uint64_t rejected_spans_in(std::string_view response);

}  // namespace retry_proxy::tracing
