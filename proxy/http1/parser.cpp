#include "proxy/http1/parser.hpp"

#include <cassert>

namespace retry_proxy::http1 {

Parser::Parser(RequestHead& request, std::size_t limit)
    : head_(request),
      lines_(Strictness::strict, limit),
      head_reader_(std::make_unique<HeadReader>(request)) {}

Parser::Parser(ResponseHead& response, std::size_t limit, bool answers_head_request)
    : head_(response),
      lines_(Strictness::lenient, limit),
      head_reader_(std::make_unique<HeadReader>(response, answers_head_request)) {}

Parser::Status Parser::read_head(ByteQueue& input) {
  assert(framing_ == Framing::head);
  while (true) {
    const Line line = lines_.next(input);
    if (line.kind != Line::whole) {
      if (line.kind == Line::malformed || !head_reader_->could_go_on(line.text))
        return refuse(malformed_head);
      return line.kind == Line::too_long ? refuse(head_too_large) : Status::need_more;
    }
    if (head_reader_->is_ended_by(line)) return finish_head();
    if (!head_reader_->take(line)) return refuse(head_reader_->fault());
  }
}

Parser::Status Parser::finish_head() {
  if (const auto refusal = head_reader_->finish(hop_)) return refuse(*refusal);
  head_reader_.reset();
  remaining_ = head_.content_length.value_or(0);
  if (!head_.has_body) {
    framing_ = Framing::done;
  } else if (hop_.is_chunked) {
    framing_ = Framing::chunked;
  } else {
    framing_ = head_.ends_at_close ? Framing::until_close : Framing::length;
  }
  return Status::done;
}

Parser::Status Parser::refuse(Refusal refusal) {
  refusal_ = refusal;
  framing_ = Framing::broken;
  return Status::refused;
}

Piece Parser::read_body(ByteQueue& input) {
  assert(framing_ != Framing::head);
  if (framing_ == Framing::done) return {Piece::end};
  if (framing_ == Framing::broken) return {Piece::broken};
  if (input.empty()) return {Piece::pending};
  if (framing_ == Framing::chunked) return read_chunk(input);
  if (framing_ == Framing::until_close) return {Piece::data, input.take()};
  const std::string_view bytes = input.take(remaining_);
  skip(bytes.size());
  return {Piece::data, bytes};
}

Piece Parser::read_chunk(ByteQueue& input) {
  const Piece piece = chunks_.edit().read(lines_, input);
  if (piece.kind == Piece::end) framing_ = Framing::done;
  if (piece.kind == Piece::broken) framing_ = Framing::broken;
  if (chunks_->is_in_doubt()) hop_.is_in_doubt = true;
  return piece;
}

void Parser::skip(std::size_t count) {
  assert(count <= plain_bytes_ahead());
  remaining_ -= count;
  if (remaining_ == 0) framing_ = Framing::done;
}

Piece::Kind Parser::close_input() {
  if (framing_ == Framing::until_close) framing_ = Framing::done;
  return body_done() ? Piece::end : Piece::broken;
}

}  // namespace retry_proxy::http1
