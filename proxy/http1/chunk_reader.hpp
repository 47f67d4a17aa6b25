#pragma once

#include "proxy/http1/line_reader.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy::http1 {

// Reads a chunked body and its trailers. Extensions are checked and dropped.
class ChunkReader {
 public:
  // Says `pending` when it needs more input. It must not be called again after `end` or `broken`.
  Piece read(LineReader& lines, ByteQueue& input);
  const Fields& trailers() const { return trailers_; }
  // Whether another reader might have ended the body elsewhere.
  bool is_in_doubt() const { return is_in_doubt_; }

 private:
  enum class State : std::uint8_t { size, data, data_end, trailers };
  enum class LastTrailer : std::uint8_t { none, kept, dropped };

  bool could_go_on(std::string_view unfinished, Strictness strictness) const;
  // Each of these returns false if the line is malformed.
  bool take_line(const Line& line, Strictness strictness);
  bool take_size(const Line& line, Strictness strictness);
  bool take_trailer(const Line& line, Strictness strictness);

  Fields trailers_;
  std::uint64_t remaining_ = 0;
  State state_ = State::size;
  LastTrailer last_trailer_ = LastTrailer::none;
  bool is_in_doubt_ = false;
};

}  // namespace retry_proxy::http1
