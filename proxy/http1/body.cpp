#include "proxy/http1/body.hpp"

#include <cassert>

namespace retry_proxy::http1 {
namespace {

// For fewer bytes than this, the two system calls of a splice cost more than the copies they save.
constexpr std::uint64_t least_splice = 32 << 10;

}  // namespace

Piece read_body(Parser& parser, Wire& wire, Pipe* pipe) {
  while (true) {
    const Piece piece = parser.read_body(wire.input());
    if (piece.kind == Piece::end) wire.input().shrink();
    if (piece.kind != Piece::pending) return piece;

    const std::uint64_t ahead = parser.plain_bytes_ahead();
    const auto spliced = pipe != nullptr && ahead >= least_splice ? wire.fill(*pipe, ahead) : std::nullopt;
    if (spliced && spliced->status == IoStatus::ok) {
      parser.skip(spliced->bytes);
      return {.kind = Piece::spliced, .size = spliced->bytes};
    }
    switch (spliced ? spliced->status : wire.fill()) {
      case IoStatus::ok: continue;
      case IoStatus::blocked: return {Piece::pending};
      case IoStatus::end: return {parser.close_input()};
      case IoStatus::cut:
      case IoStatus::failed: return {Piece::broken};
    }
  }
}

void BodyWriter::end_head(const Head& head, bool may_chunk) {
  assert(framing_ == Framing::head);
  wire_.write(head.fields.lines());
  if (!head.upgrade.empty()) wire_.write("Connection: Upgrade\r\nUpgrade: ", head.upgrade, "\r\n");
  if (head.content_length) {
    wire_.write("Content-Length: ", std::to_string(*head.content_length), "\r\n");
    framing_ = Framing::length;
  } else if (head.has_body && may_chunk) {
    wire_.write("Transfer-Encoding: chunked\r\n");
    framing_ = Framing::chunked;
  } else {
    framing_ = Framing::until_close;
  }
  wire_.write("\r\n");
  if (!head.has_body) framing_ = Framing::done;
}

void BodyWriter::write(std::string_view bytes) {
  assert(framing_ != Framing::head && !finished());
  if (framing_ != Framing::chunked) return wire_.write(bytes);
  // An empty chunk would end the body.
  if (bytes.empty()) return;
  char digits[2 * sizeof(std::size_t)];
  const char* end = std::to_chars(std::begin(digits), std::end(digits), bytes.size(), 16).ptr;
  wire_.write(std::string_view(digits, end), "\r\n", bytes, "\r\n");
}

void BodyWriter::finish(const Fields& trailers) {
  if (framing_ == Framing::chunked) wire_.write("0\r\n", trailers.lines(), "\r\n");
  if (framing_ == Framing::until_close) wire_.end_output();
  framing_ = Framing::done;
}

}  // namespace retry_proxy::http1
