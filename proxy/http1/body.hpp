#pragma once

#include "proxy/http1/parser.hpp"
#include "proxy/net/wire.hpp"

// Reads and writes HTTP/1.1 bodies on a wire, in the same way on both sides of the proxy.
namespace retry_proxy::http1 {

// Returns the next piece of the parser's message, reading from the wire as needed.
Piece read_body(Parser& parser, Wire& wire, Pipe* pipe);

// Frames one outgoing message: by its length, in chunks, or by closing the connection. Call end_head() first.
// It does not count bytes, so the caller must write exactly the length that the head stated.
class BodyWriter {
 public:
  explicit BodyWriter(Wire& wire) : wire_(wire) {}

  // Writes the head's fields, its framing and the blank line. The caller has written the first line.
  void end_head(const Head& head, bool may_chunk);
  void begin_tunnel() { framing_ = Framing::until_close; }
  void write(std::string_view bytes);
  void finish(const Fields& trailers);

  Pipe* pipe() { return framing_ == Framing::length ? wire_.pipe() : nullptr; }
  bool finished() const { return framing_ == Framing::done; }
  bool ends_by_closing() const { return framing_ == Framing::until_close; }

 private:
  enum class Framing : std::uint8_t { head, length, chunked, until_close, done };

  Wire& wire_;
  Framing framing_ = Framing::head;
};

}  // namespace retry_proxy::http1
