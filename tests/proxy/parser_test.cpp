#include "proxy/http1/parser.hpp"

#include <doctest/doctest.h>

namespace retry_proxy::http1 {
namespace {

// "body|trailers|what is left", "refused 400", "broken" or "incomplete".
std::string parse_in_pieces(Parser& parser, std::string_view bytes, std::size_t piece_size) {
  ByteQueue input;
  const auto feed = [&] {
    const std::string_view piece = bytes.substr(0, piece_size);
    bytes.remove_prefix(piece.size());
    input.append(piece);
    return !piece.empty();
  };
  for (auto status = Parser::Status::need_more; status != Parser::Status::done;) {
    if (!feed()) return "incomplete";
    status = parser.read_head(input);
    if (status == Parser::Status::refused) return "refused " + std::to_string(parser.refusal().status);
  }
  std::string body;
  for (Piece piece; piece.kind != Piece::end; body += piece.bytes) {
    piece = parser.read_body(input);
    if (piece.kind == Piece::pending && !feed()) piece.kind = parser.close_input();
    if (piece.kind == Piece::broken) return "broken";
  }
  return body.append("|").append(parser.trailers().lines()).append("|").append(input.view()).append(bytes);
}

template <class Message, class... Options>
std::string parse_under_every_split(std::string_view bytes, Options... options) {
  std::string agreed;
  for (std::size_t piece_size = 1; piece_size <= bytes.size(); ++piece_size) {
    Message head;
    Parser parser(head, 100, options...);
    const std::string result = parse_in_pieces(parser, bytes, piece_size);
    if (piece_size > 1 && result != agreed) return agreed.append(" or ").append(result);
    agreed = result;
  }
  return agreed;
}

std::string request(const std::string& rest) {
  return parse_under_every_split<RequestHead>("POST / HTTP/1.1\r\nHost: a\r\n" + rest);
}

std::string response(std::string_view bytes, bool answers_head = false) {
  return parse_under_every_split<ResponseHead>(bytes, answers_head);
}

}  // namespace

TEST_CASE("a body ends where its framing says, and the next request is left alone") {
  CHECK(request("\r\nNEXT") == "||NEXT");
  CHECK(request("Content-Length: 2\r\n\r\nabNEXT") == "ab||NEXT");
  CHECK(
      request(
          "Transfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n2\r\nbc\r\n0\r\nSum: 1\r\nHost: b\r\n\r\nNEXT") ==
      "abc|Sum: 1\r\n|NEXT");
}

TEST_CASE("ambiguous framing is refused") {
  CHECK(request("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n") == "refused 400");
  CHECK(request("Content-Length: 1\r\nContent-Length: 2\r\n\r\n") == "refused 400");
  CHECK(request("Content-Length: +1\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding: identity\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding: chunked gzip\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding : chunked\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding: gzip, chunked\r\n\r\n") == "refused 501");
  CHECK(request("Host: b\r\n\r\n") == "refused 400");
}

TEST_CASE("the limit holds to the byte for heads, and bounds size lines and trailers") {
  CHECK(request("X: " + std::string(67, 'x') + "\r\n\r\n") == "||");
  CHECK(request("X: " + std::string(68, 'x') + "\r\n\r\n") == "refused 431");
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n";
  CHECK(request(chunked + "1;" + std::string(100, 'x') + "\r\na\r\n0\r\n\r\n") == "broken");
  CHECK(request(chunked + "0\r\nX: " + std::string(100, 'x') + "\r\n\r\n") == "broken");
  std::string short_trailers;
  for (int i = 0; i < 15; ++i) short_trailers += "X: 1\r\n";
  CHECK(request(chunked + "0\r\n" + short_trailers + "Y:1\r\n\r\n") == "|" + short_trailers + "Y: 1\r\n|");
  CHECK(request(chunked + "0\r\n" + short_trailers + "Y: 1\r\n\r\n") == "broken");
}

TEST_CASE("what real peers send is accepted") {
  CHECK(parse_under_every_split<RequestHead>("\r\n\r\nGET / HTTP/1.0\r\n\r\n") == "||");
  CHECK(response("HTTP/1.1 200\r\nContent-Length: 1\r\n\r\na") == "a||");
  CHECK(response("HTTP/1.1 204\r\n\r\n") == "||");
  CHECK(response("HTTP/1.0 200 OK\r\n\r\nuntil close") == "until close||");
  CHECK(response("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", true) == "||");
}

TEST_CASE("a cut body is never whole") {
  CHECK(response("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na") == "broken");
  CHECK(response("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n") == "broken");
}

TEST_CASE("fields about the connection stay behind") {
  RequestHead head;
  Parser parser(head, 1'000);
  ByteQueue input;
  input.append(
      "GET http://b?q HTTP/1.1\r\nHost: a\r\nConnection: x-hop, Upgrade\r\nUpgrade: h2c\r\nX-Hop: "
      "1\r\nX-End: 2\r\n\r\n");
  REQUIRE(parser.read_head(input) == Parser::Status::done);
  CHECK(std::string(head.fields.lines()) == "X-End: 2\r\n");
  CHECK(head.upgrade.empty());
  CHECK(head.authority + head.target == "b/?q");
}

}  // namespace retry_proxy::http1
