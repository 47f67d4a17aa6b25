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

// The head as it would be passed on, with "?" after it if the connection is not to be trusted.
std::string cleaned(const std::string& bytes) {
  ResponseHead head;
  Parser parser(head, 1'000, false);
  if (!parse_in_pieces(parser, bytes, 1).ends_with('|')) return "not accepted";
  return std::to_string(head.status) + " " + head.reason + "|" + std::string(head.fields.lines()) +
         (parser.hop().is_in_doubt ? "?" : "");
}

const std::string ok_line = "HTTP/1.1 200 OK\r\n";
const std::string chunked_ok = ok_line + "Transfer-Encoding: chunked\r\n\r\n";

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

TEST_CASE("a second Host or a bad length is refused without waiting for the rest of the head") {
  CHECK(request("Host: b\r\n") == "refused 400");
  CHECK(request("Content-Length: x\r\n") == "refused 400");
  CHECK(request("Content-Length: 1\r\nContent-Length: 2\r\n") == "refused 400");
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

TEST_CASE("a fault in a request is found before anything more has come") {
  for (const char* start :
       {"GET / \r\n", "GET /\r\n", "GET / HTTP/1.1\n", "\n", "\x16\x03", "{\"a\"", " GET"})
    CHECK(parse_under_every_split<RequestHead>(start) == "refused 400");
  CHECK(request("X : 1\r\n") == "refused 400");
  CHECK(request("X: \x7f") == "refused 400");
  CHECK(request("X: 1\r2") == "refused 400");
  CHECK(request("X: 1\r") == "incomplete");
}

TEST_CASE("every control byte but the tab is found, wherever it is in a line") {
  for (int byte = 0; byte < 256; ++byte) {
    for (std::size_t place = 0; place < 8; ++place) {
      const std::string value = std::string(place, 'a') + static_cast<char>(byte) + std::string(9, 'a');
      const bool is_allowed = byte == '\t' || (byte >= ' ' && byte != 0x7f);
      CHECK(request("X: " + value + "\r\n\r\n") == (is_allowed ? "||" : "refused 400"));
    }
  }
}

TEST_CASE("a folded line cannot hide or change a request's framing") {
  CHECK(request("X: 1\r\n 2\r\n\r\n") == "||");
  CHECK(request("X: 1\r\n Content-Length: 2\r\n\r\n") == "refused 400");
  CHECK(request("Transfer-Encoding:\r\n chunked\r\n\r\n") == "refused 400");
  CHECK(request("Content-Length: 1\r\n 1\r\n\r\n") == "refused 400");
  CHECK(request("X: 1\r\n \r\n\r\n") == "refused 400");
}

TEST_CASE("an old server's framing is read in the same way under every split") {
  CHECK(response("HTTP/1.1 200 OK\nContent-Length: 2\n\nokNEXT") == "ok||NEXT");
  CHECK(response(ok_line + "Content-Length: 2\r\r\nContent-Length: 2, 02\r\n\r\nok") == "ok||");
  CHECK(response(chunked_ok + "1  \r\no\n1;\nk\r\n0\nA : 1\n 2\n[]: 3\n 4\n\nNEXT") == "ok|A: 1 2\r\n|NEXT");
  CHECK(response(ok_line + "Transfer-Encoding: identity\r\n\r\nok") == "ok||");
}

TEST_CASE("an old server's head is made clean") {
  CHECK(cleaned("HTTP/1.1  403.1  No\x01way \n\n") == "403 No way|");
  CHECK(cleaned(ok_line + "A\t: 1\nB:\n 2\n\t3\nC: 4\x7f"
                          "5\n\n") == "200 OK|A: 1\r\nB: 2 3\r\nC: 4 5\r\n");
  CHECK(cleaned(ok_line + "Vary: A,\n Content-Length\n\n") == "200 OK|Vary: A, Content-Length\r\n");
  CHECK(cleaned(ok_line + "Connection: A,\n B\nB: 1\nC: 2\n\n") == "200 OK|C: 2\r\n");
}

TEST_CASE("a response whose framing is ambiguous is refused, unless it can have no body") {
  for (const char* lines :
       {"Content-Length : 2", "Content-Length\v: 2", "\vContent-Length: 2", "Content-Length: \v2",
        "A: 1\r\n Content-Length: 2", "A: 1\rContent-Length: 2", "Transfer-Encoding\t: chunked",
        "Content-Length:\r\n 2", "Content-Length: 2,", "Content-Length: 2\nContent-Length: 3", "\r"}) {
    CAPTURE(lines);
    CHECK(response(ok_line + lines + "\r\n\r\nok") == "refused 400");
  }
  CHECK(response(ok_line + "Transfer-Encoding: gzip\r\n\r\n") == "refused 501");
  CHECK(response(ok_line + "Content-Length: -1\r\n\r\n", true) == "||");
}

TEST_CASE("a response that the server may think ends elsewhere is marked") {
  CHECK(cleaned(chunked_ok + "1 \r\na\r\n0;b=c\r\n\r\n") == "200 OK|");
  for (const std::string& bytes :
       {"\r\n" + ok_line + "\r\n", ok_line + "Content Length: 2\r\n\r\n",
        chunked_ok + "1 2\r\na\r\n0\r\n\r\n", chunked_ok + "2\r\na\r\n0\r\n\r\n",
        std::string("HTTP/2.0 200 OK\r\n\r\n"),
        std::string("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")}) {
    CAPTURE(bytes);
    CHECK(cleaned(bytes) == "200 OK|?");
  }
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
