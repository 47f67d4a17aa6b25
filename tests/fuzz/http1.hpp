#pragma once

#include <functional>
#include <random>
#include <string>

#include "proxy/http1/parser.hpp"
#include "tests/fuzz/fuzz.hpp"

// Plays a connection's bytes to the HTTP/1 parser in pieces, and writes down all that comes out.
namespace retry_proxy::fuzz {

class Connection {
 public:
  // Pieces are from 1 to `largest_piece` bytes; with 0, the bytes come all at once.
  Connection(std::string_view bytes, std::size_t largest_piece)
      : unsent_(bytes), largest_piece_(largest_piece), random_(bytes.size()) {}

  // Reads one message. False if none can follow it.
  bool read(http1::Parser& parser, const Head& head, const std::function<std::string()>& start_line) {
    auto status = http1::Parser::Status::need_more;
    while ((status = parser.read_head(input_)) == http1::Parser::Status::need_more) {
      if (!receive()) return fail();
    }
    if (status == http1::Parser::Status::refused) return fail();
    const std::string line = start_line() + ' ' + head.upgrade;
    require(fits_on_a_line(line), "the start line stays one line");
    transcript_ += line + (parser.hop().keep_alive ? " keep-alive" : "") +
                   (parser.hop().expects_continue ? " expect\n" : "\n");
    note(head.fields);
    return read_body(parser, head);
  }

  const std::string& transcript() const { return transcript_; }

 private:
  bool read_body(http1::Parser& parser, const Head& head) {
    std::string body;
    Piece::Kind kind = Piece::pending;
    while (kind != Piece::end && kind != Piece::broken) {
      const Piece piece = parser.read_body(input_);
      kind = piece.kind == Piece::pending && !receive() ? parser.close_input() : piece.kind;
      require(piece.bytes.empty() == (piece.kind != Piece::data), "data is never empty");
      body += piece.bytes;
    }
    transcript_ += "body: " + body + '\n';
    if (kind == Piece::broken) return fail();
    require(head.has_body || body.empty(), "only an announced body is read");
    require(!head.has_body || body.size() == head.content_length.value_or(body.size()),
            "a whole body has its length");
    note(parser.trailers());
    if (parser.hop().is_in_doubt) transcript_ += "in doubt\n";
    transcript_ += "left: " + std::to_string(input_.size() + unsent_.size()) + '\n';
    return true;
  }

  void note(const Fields& fields) {
    for (const auto [name, value] : fields) {
      require(!name.empty() && name.find_first_of(": \t") == std::string_view::npos && fits_on_a_line(name),
              "a field's name is a name");
      require(fits_on_a_line(value), "a field's value stays one line");
      require(!is_hop_by_hop(name), "no framing field is passed on");
    }
    transcript_ += fields.lines();
  }

  bool receive() {
    if (unsent_.empty()) return false;
    const auto piece =
        unsent_.substr(0, largest_piece_ == 0 ? unsent_.size() : 1 + random_() % largest_piece_);
    unsent_.remove_prefix(piece.size());
    input_.shrink();
    input_.append(piece);
    return true;
  }

  // A fault may be seen early or only at the close. Either way the message is not accepted.
  bool fail() {
    transcript_ += "not accepted\n";
    return false;
  }

  std::string_view unsent_;
  std::size_t largest_piece_;
  std::minstd_rand random_;
  ByteQueue input_;
  std::string transcript_;
};

// `read_message` makes a parser with the given limit, and has the connection read with it.
inline void check_every_split(std::string_view bytes,
                              const std::function<bool(Connection&, std::size_t limit)>& read_message) {
  for (const std::size_t limit : {96, 64 << 10}) {
    const auto transcript = [&](std::size_t largest_piece) {
      Connection connection(bytes, largest_piece);
      while (read_message(connection, limit)) {
      }
      return connection.transcript();
    };
    const std::string whole = transcript(0);
    for (const std::size_t largest_piece : {1, 7, 60})
      require_same(whole, transcript(largest_piece), "the split changes nothing");
  }
}

}  // namespace retry_proxy::fuzz
