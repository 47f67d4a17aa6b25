#include "proxy/http1/chunk_reader.hpp"

#include "proxy/http1/syntax.hpp"

namespace retry_proxy::http1 {

Piece ChunkReader::read(LineReader& lines, ByteQueue& input) {
  while (!input.empty()) {
    if (state_ == State::data) {
      const std::string_view bytes = input.take(remaining_);
      remaining_ -= bytes.size();
      if (remaining_ == 0) state_ = State::data_end;
      return {Piece::data, bytes};
    }
    if (state_ == State::data_end && input.view().starts_with("\r\n")) {
      input.take(2);
      state_ = State::size;
      continue;
    }
    // The last size line and the trailers share one limit.
    if (state_ != State::trailers) lines.renew_limit();
    const Line line = lines.next(input);
    if (line.kind == Line::unfinished && could_go_on(line.text, lines.strictness())) break;
    if (line.kind != Line::whole) return {Piece::broken};
    if (state_ == State::trailers && line.text.empty()) return {Piece::end};
    if (!take_line(line, lines.strictness())) return {Piece::broken};
  }
  return {Piece::pending};
}

bool ChunkReader::could_go_on(std::string_view unfinished, Strictness strictness) const {
  if (state_ == State::size) return could_begin_chunk_line(unfinished, strictness);
  return state_ == State::trailers || unfinished.empty();
}

bool ChunkReader::take_line(const Line& line, Strictness strictness) {
  if (state_ == State::size) return take_size(line, strictness);
  if (state_ == State::trailers) return take_trailer(line, strictness);
  // Before a bare LF, a size that was one too large has taken the CR for data.
  is_in_doubt_ = true;
  state_ = State::size;
  return line.text.empty();
}

bool ChunkReader::take_size(const Line& line, Strictness strictness) {
  const std::optional<ChunkLine> chunk = read_chunk_line(line, strictness);
  if (!chunk) return false;
  is_in_doubt_ = is_in_doubt_ || chunk->is_odd;
  remaining_ = chunk->size;
  state_ = remaining_ > 0 ? State::data : State::trailers;
  return true;
}

bool ChunkReader::take_trailer(const Line& line, Strictness strictness) {
  const FieldLine field = read_field_line(line, strictness);
  if (field.kind == FieldLine::fold && last_trailer_ != LastTrailer::none) {
    if (last_trailer_ == LastTrailer::kept) trailers_.extend_last(field.value);
    return true;
  }
  if (field.kind == FieldLine::malformed || field.kind == FieldLine::fold) {
    // The body is whole by now, so a response loses only this line.
    is_in_doubt_ = true;
    last_trailer_ = LastTrailer::dropped;
    return strictness == Strictness::lenient;
  }
  if (is_framing_field(field.name) && strictness == Strictness::strict) return false;
  const bool is_kept =
      field.kind == FieldLine::field && !is_hop_by_hop(field.name) && !iequals(field.name, "Host");
  if (is_kept) trailers_.add(field.name, field.value);
  last_trailer_ = is_kept ? LastTrailer::kept : LastTrailer::dropped;
  return true;
}

}  // namespace retry_proxy::http1
