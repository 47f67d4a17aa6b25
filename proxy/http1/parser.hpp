#pragma once

#include <cstdint>
#include <memory>

#include "policies/rare.hpp"
#include "proxy/http1/chunk_reader.hpp"
#include "proxy/http1/head_reader.hpp"

// Turns HTTP/1.1 bytes into heads and pieces of body.
namespace retry_proxy::http1 {

// Parses one HTTP/1.1 message from a queue, and does no I/O. The result must not depend on how the bytes were
// split, and ambiguous framing is refused, because two readers who disagree on it let a request be smuggled.
// Whatever odd form a response came in, what comes out is fit to be sent on.
class Parser {
 public:
  enum class Status : std::uint8_t { need_more, done, refused };

  // The head must outlive the parser. `limit` bounds the head, each chunk's size line, and the trailers.
  Parser(RequestHead& request, std::size_t limit);
  Parser(ResponseHead& response, std::size_t limit, bool answers_head_request);

  Status read_head(ByteQueue& input);
  const Refusal& refusal() const { return refusal_; }
  const HopFacts& hop() const { return hop_; }

  // Call this once the head is done. It says `pending` when it needs more input.
  Piece read_body(ByteQueue& input);
  // Notes that the peer has closed in good order, and returns what that makes of the body: `end` or `broken`.
  Piece::Kind close_input();
  bool body_done() const { return framing_ == Framing::done; }
  const Fields& trailers() const { return chunks_->trailers(); }

  // Counts the coming bytes that are known to hold no framing. The caller may move them itself, and then
  // skip() them.
  std::uint64_t plain_bytes_ahead() const { return framing_ == Framing::length ? remaining_ : 0; }
  void skip(std::size_t count);
  // From now on all input is body.
  void begin_tunnel() { framing_ = Framing::until_close; }

 private:
  enum class Framing : std::uint8_t { head, length, chunked, until_close, done, broken };

  Status finish_head();
  Status refuse(Refusal refusal);
  Piece read_chunk(ByteQueue& input);

  const Head& head_;
  LineReader lines_;
  std::unique_ptr<HeadReader> head_reader_;  // until the head is done, as a request may then wait for long
  Rare<ChunkReader> chunks_;
  std::uint64_t remaining_ = 0;
  Framing framing_ = Framing::head;
  HopFacts hop_;
  Refusal refusal_;
};

}  // namespace retry_proxy::http1
