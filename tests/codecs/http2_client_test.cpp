#include "tests/codecs/http2_rigs.hpp"

namespace retry_proxy::testing {
namespace {

using Heads = std::vector<FieldText>;
using Goaways = std::vector<Http2Peer::Goaway>;

constexpr std::uint32_t any_stream = 0x7fff'ffff;

// Returns the status of the codec's own answer to this head, or 0 if it served the request.
int refusal_of(const FieldText& fields) {
  ClientRig rig;
  rig.peer.send_fields(1, fields, Then::end);
  if (rig.refusals.empty()) {
    REQUIRE(rig.handlers.size() == 1);
    return 0;
  }
  CHECK(rig.handlers.empty());
  CHECK(rig.peer.streams[1].heads.at(0).starts_with(":status: " + std::to_string(rig.refusals[0])));
  CHECK(rig.peer.streams[1].ended);
  return rig.refusals[0];
}

}  // namespace

TEST_CASE("a client's request reaches a handler, and the response reaches the client") {
  ClientRig rig;
  Handler& handler =
      rig.request("POST", Then::more, "content-length: 4\nte: trailers\ncookie: a=1\ncookie: b=2");
  CHECK(handler.request.method == "POST");
  CHECK(handler.request.target == "/a?b");
  CHECK(handler.request.authority == "api.test");
  CHECK(handler.request.version == "2");
  CHECK(handler.request.has_body);
  CHECK(handler.request.content_length == 4);
  CHECK(text_of(handler.request.fields) == "cookie: a=1; b=2\n");
  CHECK(handler.stream->client_ip() == "192.0.2.1");

  rig.peer.send_data(1, "ping", Then::end);
  CHECK(handler.body == "ping");
  CHECK(handler.ending == Piece::end);

  handler.send_head(201, Then::more, "Location: /c", 4);
  handler.write("pong");
  handler.finish();
  CHECK(handler.presence == Presence::present);
  handler.close();
  CHECK(handler.at_peer().heads == Heads{":status: 201\nlocation: /c\ncontent-length: 4\n"});
  CHECK(handler.at_peer().body == "pong");
  CHECK(handler.at_peer().ended);
  CHECK_FALSE(handler.at_peer().reset);
}

TEST_CASE("interim heads go before the final one, and a response with no body ends at its head") {
  ClientRig rig;
  Handler& handler = rig.request("HEAD", Then::end);
  CHECK_FALSE(handler.request.has_body);
  handler.send_head(103, Then::end, "Link: </s>");
  CHECK_FALSE(handler.at_peer().ended);
  handler.send_head(200, Then::end, "", 9);
  CHECK(handler.at_peer().heads == Heads{":status: 103\nlink: </s>\n", ":status: 200\ncontent-length: 9\n"});
  CHECK(handler.at_peer().ended);
  CHECK(handler.backlog.empty());
}

TEST_CASE("a final head is a backlog until it is sent, although an interim one has gone") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  handler.send_head(103, Then::end);
  handler.stream->send_head({{.has_body = true}, 200});
  CHECK_FALSE(handler.stream->backlog().empty());
  handler.run();
  CHECK(handler.backlog.empty());
}

TEST_CASE("a client that expects 100 Continue gets it once, and only if its body is wanted") {
  ClientRig rig;
  rig.handlers_read = false;
  Handler& wants = rig.request("PUT", Then::more, "expect: 100-continue");
  CHECK(wants.request.fields.empty());
  CHECK(wants.at_peer().heads.empty());
  wants.resume_reading();
  rig.peer.send_data(wants.id, "body");
  CHECK(wants.at_peer().heads == Heads{":status: 100\n"});

  Handler& declines = rig.request("PUT", Then::more, "expect: 100-continue");
  declines.send_head(413, Then::more);
  declines.resume_reading();
  CHECK(declines.at_peer().heads == Heads{":status: 413\n"});
}

TEST_CASE("a request that cannot be served is answered by the codec, and reaches no handler") {
  CHECK(refusal_of(request_fields("GET", "host: API.test")) == 0);
  CHECK(refusal_of(request_fields("GET", "host: other.test")) == 400);
  CHECK(refusal_of(request_fields("GET", "expect: miracles")) == 417);
  CHECK(refusal_of(":method: CONNECT\n:authority: api.test:443") == 405);
}

TEST_CASE("a request's head may be as large as the limit, counted as HTTP/1.1 lines") {
  const FieldText fields = request_fields("GET", "big: \n");
  const std::size_t most = header_limit - fields.size() - std::ranges::count(fields, '\n');
  CHECK(refusal_of(request_fields("GET", "big: " + std::string(most, 'x'))) == 0);
  CHECK(refusal_of(request_fields("GET", "big: " + std::string(most + 1, 'x'))) == 431);
}

TEST_CASE("a malformed or hopelessly large request is reset, and the connection serves the next") {
  for (const FieldText& more :
       {FieldText("a: b\rforged: c"), FieldText("a b: c"), FieldText("connection: close"),
        FieldText("content-length: 1"), "big: " + std::string(4 * header_limit, 'x')}) {
    CAPTURE(more.substr(0, 20));
    ClientRig rig;
    rig.peer.send_fields(1, request_fields("GET", more), Then::end);
    CHECK(rig.peer.streams[1].reset);
    CHECK(rig.handlers.empty());
    rig.next_id = 3;
    rig.peer.advance(2 * header_timeout);
    CHECK(rig.request("GET", Then::end).presence == Presence::present);
  }
}

TEST_CASE("a request's body that is not of its stated length is broken") {
  for (const std::string_view body : {"123", "12345"}) {
    ClientRig rig;
    Handler& handler = rig.request("PUT", Then::more, "content-length: 4");
    rig.peer.send_data(1, body, Then::end);
    CHECK(handler.ending == Piece::broken);
    CHECK(handler.body.size() <= 4);
  }
}

TEST_CASE("a head that does not end within the header timeout ends the connection") {
  ClientRig rig;
  Handler& earlier = rig.request("GET", Then::end);
  rig.peer.advance(5s);
  rig.peer.send_frame(NGHTTP2_HEADERS, 0, 3, "\x82");  // ":method: GET"
  rig.peer.advance(header_timeout - 1ms);
  rig.peer.send_frame(NGHTTP2_CONTINUATION, 0, 3, "\x86");  // ":scheme: http"
  CHECK_FALSE(rig.peer.line.saw_shutdown);
  rig.peer.advance(1ms);
  CHECK(rig.peer.line.saw_shutdown);
  CHECK(earlier.presence == Presence::gone);
  CHECK(rig.handlers.size() == 1);
}

TEST_CASE("a stream that is opened and reset in one read costs no handler") {
  ClientRig rig;
  rig.peer.send_bytes(rig.peer.record([&] {
    for (std::int32_t id = 1; id < 200; id += 2) {
      rig.peer.send_fields(id, request_fields("GET"), Then::end);
      rig.peer.reset(id, NGHTTP2_CANCEL);
    }
  }));
  CHECK(rig.handlers.empty());
}

TEST_CASE("a handler is woken to find that its client has cancelled") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  rig.peer.reset(1, NGHTTP2_CANCEL);
  CHECK(handler.presence == Presence::gone);
  handler.send_head(200, Then::end);
  CHECK(handler.backlog.is_closed);
  handler.close();
  CHECK(handler.at_peer().heads.empty());
  CHECK_FALSE(handler.at_peer().reset);
}

TEST_CASE("a response that is closed before its end is reset, so that it cannot look whole") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  handler.send_head(200, Then::more);
  handler.write("half");
  handler.close();
  CHECK_FALSE(handler.at_peer().ended);
  CHECK(handler.at_peer().reset == NGHTTP2_INTERNAL_ERROR);
}

TEST_CASE("a whole response stops an unfinished upload without an error") {
  ClientRig rig;
  Handler& handler = rig.request("PUT", Then::more);
  handler.send_head(413, Then::end);
  handler.close();
  CHECK(handler.at_peer().ended);
  CHECK(handler.at_peer().reset == NGHTTP2_NO_ERROR);
}

TEST_CASE("a response whose head is too large to send is reset, and its handler is told") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  handler.send_head(200, Then::end, "big: " + std::string(100'000, 'x'));
  CHECK(handler.at_peer().reset == NGHTTP2_INTERNAL_ERROR);
  CHECK(handler.backlog.is_closed);
}

TEST_CASE("a client that is cut at any byte leaves no request looking whole, and nothing behind") {
  for (const IoStatus how : {IoStatus::end, IoStatus::cut, IoStatus::failed}) {
    for (std::size_t at = 0, size = 0; at <= size; ++at) {
      INFO("ending ", static_cast<int>(how), " after byte ", at);
      ClientRig rig;
      const std::string head =
          rig.peer.record([&] { rig.peer.send_fields(1, request_fields("PUT"), Then::more); });
      const std::string request = head + rig.peer.record([&] {
        rig.peer.send_data(1, "body");
        rig.peer.send_fields(1, "sum: 1", Then::end);
      });
      size = request.size();
      rig.peer.send_bytes(request.substr(0, at));
      rig.peer.close(how);

      REQUIRE(rig.handlers.size() == (at < head.size() ? 0 : 1));
      for (Handler& handler : rig.handlers) {
        CHECK(handler.ending == (at == size ? Piece::end : Piece::broken));
        CHECK(std::string("body").starts_with(handler.body));
        CHECK(handler.presence == Presence::gone);
        CHECK_FALSE(rig.is_removed());
        handler.close();
      }
      CHECK(rig.is_removed());
    }
  }
}

TEST_CASE("a client that breaks the protocol is told so, and its handlers find it gone") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  rig.peer.send_data(0, "no stream");
  CHECK(rig.peer.goaways == Goaways{{1, NGHTTP2_PROTOCOL_ERROR}});
  CHECK(handler.presence == Presence::gone);
}

TEST_CASE("a client's idle timeout runs from its last response, and ends with a GOAWAY") {
  ClientRig rig;
  Handler& handler = rig.request("GET", Then::end);
  rig.peer.advance(2 * idle_timeout);
  handler.send_head(204, Then::end);
  handler.close();
  rig.peer.advance(idle_timeout - 1ms);
  rig.peer.send_frame(NGHTTP2_PING, 0, 0, "12345678");
  CHECK(rig.peer.goaways.empty());

  rig.peer.advance(1ms);
  CHECK(rig.peer.goaways == Goaways{{1, NGHTTP2_NO_ERROR}});
  CHECK(rig.peer.line.saw_shutdown);
  CHECK_FALSE(rig.is_removed());
  rig.peer.close(IoStatus::end);
  CHECK(rig.is_removed());
}

TEST_CASE("an idle client that will not read is removed all the same") {
  ClientRig rig;
  StreamUser& user = rig.open_both_ways();
  rig.peer.line.accept_only(0);
  user.write(std::string(60'000, 'x'));
  rig.handlers.back().close();
  rig.peer.advance(idle_timeout + 30s);
  CHECK(rig.is_removed());
}

TEST_CASE("a client gets no handler for a stream past the limit that it was told") {
  ClientRig rig;
  const std::uint32_t limit = rig.peer.settings[NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS];
  REQUIRE(limit == 256);
  for (std::uint32_t i = 0; i < limit; ++i) rig.request("GET", Then::end);
  rig.handlers.front().send_head(204, Then::end);
  rig.request("GET", Then::end);
  rig.peer.send_fields(rig.next_id, request_fields("GET"), Then::end);
  CHECK(rig.handlers.size() == limit + 1);
}

TEST_CASE("a client that has yet to learn the limit is refused past it, and cut off if it reads no refusal") {
  ClientRig rig(Start::before_settings);
  for (std::uint32_t i = 0; i < http2::max_concurrent_streams; ++i) rig.request("GET", Then::end);
  rig.peer.send_fields(rig.next_id, request_fields("GET"), Then::end);
  CHECK(rig.peer.streams[rig.next_id].reset == NGHTTP2_REFUSED_STREAM);
  const Handler& first = rig.handlers.front();
  CHECK(first.presence == Presence::present);

  rig.peer.line.accept_only(0);
  for (int i = 0; i < 10'000 && first.presence == Presence::present; ++i)
    rig.peer.send_fields(rig.next_id += 2, request_fields("GET"), Then::end);
  CHECK(first.presence == Presence::gone);
}

TEST_CASE("draining serves the requests that were on their way, and then no more") {
  ClientRig rig;
  Handler& first = rig.request("GET", Then::end);
  first.presence = Presence::gone;  // its next run puts this right
  rig.begin_drain();
  CHECK(first.presence == Presence::present);
  CHECK(rig.peer.goaways == Goaways{{any_stream, NGHTTP2_NO_ERROR}});

  rig.peer.advance(drain_grace - 1ms);
  Handler& second = rig.request("GET", Then::end);
  rig.peer.advance(1ms);
  CHECK(rig.peer.goaways == Goaways{{any_stream, NGHTTP2_NO_ERROR}, {3, NGHTTP2_NO_ERROR}});
  rig.peer.send_fields(5, request_fields("GET"), Then::end);
  CHECK(rig.handlers.size() == 2);

  for (Handler* handler : {&first, &second}) {
    CHECK_FALSE(rig.peer.line.saw_shutdown);
    handler->send_head(204, Then::end);
    handler->close();
    CHECK(handler->at_peer().ended);
  }
  CHECK(rig.peer.line.saw_shutdown);
  rig.peer.advance(250ms);
  CHECK(rig.is_removed());
}

}  // namespace retry_proxy::testing
