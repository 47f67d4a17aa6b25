#pragma once

#include "proxy/http1/line_reader.hpp"
#include "proxy/message/head.hpp"

// The grammar of each kind of line in an HTTP/1 message. The `could_begin` functions judge a line that has
// not ended, so that a peer that speaks another protocol is not waited for. They refuse nothing that the
// whole line would make right.
namespace retry_proxy::http1 {

enum class Version : std::uint8_t { http10, http11, other };

bool is_token(std::string_view text);
bool is_framing_field(std::string_view name);

// Each of these two fills in the head, or returns nothing if the line is malformed.
std::optional<Version> read_request_line(std::string_view text, RequestHead& request);
std::optional<Version> read_status_line(std::string_view text, ResponseHead& response);
bool could_begin_request_line(std::string_view text);
bool could_begin_status_line(std::string_view text);

struct FieldLine {
  enum Kind : std::uint8_t {
    field,
    fold,      // more of the last field's value
    misnamed,  // no valid message could carry it
    malformed,
  };
  Kind kind = malformed;
  std::string_view name;
  std::string_view value;
};

// The line must be whole and not empty.
FieldLine read_field_line(const Line& line, Strictness strictness);

struct ChunkLine {
  std::uint64_t size = 0;
  bool is_odd = false;  // another reader might not have found the same size
};

std::optional<ChunkLine> read_chunk_line(const Line& line, Strictness strictness);
bool could_begin_chunk_line(std::string_view text, Strictness strictness);

}  // namespace retry_proxy::http1
