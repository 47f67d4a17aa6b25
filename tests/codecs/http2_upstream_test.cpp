#include "tests/codecs/http2_rigs.hpp"

namespace retry_proxy::testing {
namespace {

// Returns the fault and the two flags that decide whether the request may be sent again.
std::string failure_of(const Caller& caller) {
  if (!caller.failure) return "none";
  return std::string(describe(caller.failure->fault)) + (caller.failure->sent ? ", sent" : ", unsent") +
         (caller.failure->stale ? ", stale" : "");
}

std::string failed(Fault fault, const std::string& flags) {
  return std::string(describe(fault)) + ", " + flags;
}

}  // namespace

TEST_CASE("a request reaches the upstream, and the response reaches the caller") {
  UpstreamRig rig;
  RequestHead request = UpstreamRig::head_of("POST", Then::more);
  request.fields.add("X-Key", "1");
  request.content_length = 4;
  Caller& caller = rig.open(request);
  CHECK(caller.stream->backlog().bytes == 0);
  CHECK_FALSE(caller.stream->backlog().empty());
  caller.write("ping");
  caller.finish();
  CHECK(caller.at_peer().heads.at(0) == request_fields("POST", "x-key: 1\ncontent-length: 4\n"));
  CHECK(caller.at_peer().body == "ping");
  CHECK(caller.at_peer().ended);
  CHECK(caller.status == HeadStatus::pending);

  rig.peer.send_fields(1, ":status: 201\ncontent-length: 4\nproxy-authenticate: x\nlocation: /c", Then::more);
  CHECK(caller.response.status == 201);
  CHECK(caller.response.has_body);
  CHECK(caller.response.content_length == 4);
  CHECK(text_of(caller.response.fields) == "location: /c\n");
  rig.peer.send_data(1, "pong", Then::end);
  CHECK(caller.body == "pong");
  CHECK(caller.ending == Piece::end);

  CHECK_FALSE(rig.connection->is_unused());
  caller.cancel();
  CHECK_FALSE(caller.at_peer().reset);
  CHECK(rig.connection->is_unused());
  CHECK(rig.connection->has_room());
}

TEST_CASE("a gRPC request says that it takes trailers, and a secure one names its scheme") {
  UpstreamRig rig;
  RequestHead request = UpstreamRig::head_of("POST", Then::end);
  request.secure = true;
  request.fields.add("Content-Type", "application/grpc");
  rig.open(request).run();
  CHECK(rig.peer.streams[1].heads.at(0) ==
        ":method: POST\n:scheme: https\n:authority: api.test\n:path: /a?b\n"
        "content-type: application/grpc\nte: trailers\n");
  CHECK(rig.peer.streams[1].ended);
}

TEST_CASE("the answer to HEAD, a 204 and a 304 have no body, although the stream is still open") {
  UpstreamRig rig;
  const auto answer = [&](const std::string& method, std::string_view fields) {
    Caller& caller = rig.call(method);
    rig.peer.send_fields(caller.id, fields, Then::more);
    REQUIRE(caller.status == HeadStatus::final);
    CHECK_FALSE(caller.response.has_body);
    return caller.response;
  };
  CHECK(answer("HEAD", ":status: 200\ncontent-length: 9").content_length == 9);
  CHECK(answer("GET", ":status: 304\ncontent-length: 9").content_length == 9);
  CHECK_FALSE(answer("GET", ":status: 204\ncontent-length: 0").content_length);
}

TEST_CASE("an upstream's interim heads come in order, and a flood of them is dropped") {
  UpstreamRig rig;
  Caller& caller = rig.call();
  rig.peer.send_bytes(rig.peer.record([&] {
    rig.peer.send_fields(1, ":status: 100", Then::more);
    for (int i = 0; i < 100; ++i) rig.peer.send_fields(1, ":status: 103\nlink: </s>", Then::more);
    rig.peer.send_fields(1, ":status: 200\nown: field", Then::end);
  }));
  CHECK(caller.interim == std::vector{100, 103, 103, 103, 103, 103, 103, 103});
  CHECK(caller.response.status == 200);
  CHECK(text_of(caller.response.fields) == "own: field\n");
}

TEST_CASE("a response's head over the limit fails only its own call") {
  for (const std::size_t size : {header_limit, 5 * header_limit}) {
    UpstreamRig rig;
    Caller& caller = rig.call();
    rig.peer.send_fields(1, ":status: 200\nbig: " + std::string(size, 'x'), Then::more);
    CHECK(caller.status == HeadStatus::failed);
    CHECK(failure_of(caller) == failed(Fault::headers_too_large, "sent"));
    caller.cancel();
    rig.complete_a_call();
  }
}

TEST_CASE("a malformed response is a failure of a request that was sent") {
  for (const std::string_view fields :
       {"no: status", ":status: 099", ":status: 101", ":status: 200\na: b\rforged: c"}) {
    CAPTURE(fields);
    UpstreamRig rig;
    Caller& caller = rig.call();
    rig.peer.send_fields(1, fields, Then::more);
    CHECK(caller.status == HeadStatus::failed);
    CHECK(failure_of(caller) == failed(Fault::malformed, "sent"));
  }
}

TEST_CASE("a gRPC message that its server did not encode is encoded, and keeps its status") {
  UpstreamRig rig;
  Caller& caller = rig.call();
  rig.peer.send_fields(1, ":status: 200\ngrpc-status: 5\ngrpc-message: no\r\1row: %41", Then::end);
  CHECK(text_of(caller.response.fields) == "grpc-status: 5\ngrpc-message: no%0D%01row: %41\n");
}

TEST_CASE("a response's body that is shorter than it said is broken") {
  UpstreamRig rig;
  Caller& caller = rig.call();
  rig.peer.send_fields(1, ":status: 200\ncontent-length: 4", Then::more);
  rig.peer.send_data(1, "123", Then::end);
  CHECK(caller.ending == Piece::broken);
  CHECK(failure_of(caller) == failed(Fault::malformed, "sent"));
}

TEST_CASE("only a refused stream that was never answered counts as unsent") {
  UpstreamRig rig;
  Caller& refused = rig.call();
  rig.peer.reset(refused.id, NGHTTP2_REFUSED_STREAM);
  CHECK(failure_of(refused) == failed(Fault::stream_refused, "unsent, stale"));

  Caller& answered = rig.call();
  rig.peer.send_fields(answered.id, ":status: 100", Then::more);
  rig.peer.reset(answered.id, NGHTTP2_REFUSED_STREAM);
  CHECK(failure_of(answered) == failed(Fault::reset, "sent"));

  for (const std::uint32_t error : {NGHTTP2_NO_ERROR, NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR}) {
    Caller& caller = rig.call();
    rig.peer.reset(caller.id, error);
    CHECK(failure_of(caller) == failed(Fault::reset, "sent"));
  }
}

TEST_CASE("a whole response survives the reset that stops its upload") {
  UpstreamRig rig;
  Caller& caller = rig.call("PUT", Then::more);
  rig.peer.send_bytes(rig.peer.record([&] {
    rig.peer.send_fields(1, ":status: 413", Then::more);
    rig.peer.send_data(1, "too large", Then::end);
    rig.peer.reset(1, NGHTTP2_NO_ERROR);
  }));
  CHECK(caller.body == "too large");
  CHECK(caller.ending == Piece::end);
  CHECK(caller.backlog.is_closed);
}

TEST_CASE("a GOAWAY refuses the later streams, and lets the earlier ones finish") {
  UpstreamRig rig;
  Caller& earlier = rig.call();
  Caller& later = rig.call();
  Caller& unsent = rig.open(UpstreamRig::head_of("GET", Then::end));
  rig.peer.go_away(earlier.id);
  CHECK(failure_of(later) == failed(Fault::stream_refused, "unsent, stale"));
  CHECK(failure_of(unsent) == failed(Fault::stream_refused, "unsent, stale"));
  CHECK(unsent.at_peer().heads.empty());
  CHECK_FALSE(rig.connection->has_room());
  CHECK_FALSE(rig.connection->has_ended());

  rig.peer.send_fields(earlier.id, ":status: 200", Then::end);
  CHECK(earlier.ending == Piece::end);
  CHECK(rig.connection->has_ended());
  CHECK(rig.peer.line.saw_close);
}

TEST_CASE("a stream that a GOAWAY admitted counts as sent when the connection closes") {
  UpstreamRig rig;
  Caller& caller = rig.call();
  rig.peer.go_away(caller.id);
  rig.peer.close(IoStatus::end);
  CHECK(failure_of(caller) == failed(Fault::closed_early, "sent"));
}

TEST_CASE("a request that a full wire kept back counts as unsent when the connection fails") {
  UpstreamRig rig;
  Caller& upload = rig.call("PUT", Then::more);
  rig.peer.line.accept_only(0);
  upload.write(std::string(60'000, 'x'));
  Caller& queued = rig.call();
  CHECK_FALSE(queued.backlog.empty());
  rig.peer.close(IoStatus::failed);
  CHECK(failure_of(upload) == failed(Fault::reset, "sent"));
  CHECK(failure_of(queued) == failed(Fault::reset, "unsent, stale"));
}

TEST_CASE("an upstream that is cut at any byte leaves no response looking whole") {
  for (const bool reused : {false, true}) {
    for (const IoStatus how : {IoStatus::end, IoStatus::cut, IoStatus::failed}) {
      for (std::size_t at = 0, size = 0; at <= size; ++at) {
        INFO("reused ", reused, ", ending ", static_cast<int>(how), " after byte ", at);
        UpstreamRig rig;
        if (reused) rig.complete_a_call();
        Caller& caller = rig.call();
        const auto head_of = [&](std::string_view fields) {
          return rig.peer.record([&] { rig.peer.send_fields(caller.id, fields, Then::more); });
        };
        const std::string interim = head_of(":status: 103");
        const std::string heads = interim + head_of(":status: 200");
        const std::string response = heads + rig.peer.record([&] {
          rig.peer.send_data(caller.id, "body");
          rig.peer.send_fields(caller.id, "sum: 1", Then::end);
        });
        size = response.size();
        rig.peer.send_bytes(response.substr(0, at));
        const int changes = rig.changes;
        rig.peer.close(how);

        const Fault fault = how == IoStatus::failed ? Fault::reset : Fault::closed_early;
        const bool stale = reused && at < interim.size();
        CHECK(failure_of(caller) == (at == size ? "none" : failed(fault, stale ? "sent, stale" : "sent")));
        CHECK(caller.status == (at < heads.size() ? HeadStatus::failed : HeadStatus::final));
        CHECK((caller.ending == Piece::end) == (at == size));
        CHECK(rig.connection->has_ended());
        CHECK(rig.changes > changes);
      }
    }
  }
}

TEST_CASE("a connection has no room until the upstream's settings come, and fails if HTTP/1.1 comes") {
  UpstreamRig rig(Start::before_settings);
  CHECK(rig.peer.settings.at(NGHTTP2_SETTINGS_ENABLE_PUSH) == 0);
  CHECK_FALSE(rig.connection->is_ready());
  CHECK_FALSE(rig.connection->has_room());
  SUBCASE("settings") {
    rig.peer.send_frame(NGHTTP2_SETTINGS, 0, 0, "");
    CHECK(rig.connection->is_ready());
    CHECK(rig.connection->has_room());
  }
  SUBCASE("HTTP/1.1") {
    rig.peer.send_bytes("HTTP/1.1 400 Bad Request\r\n\r\n");
    CHECK(rig.connection->has_ended());
    CHECK(rig.connection->failure().fault == Fault::malformed);
  }
  CHECK(rig.changes == 1);
}

TEST_CASE("a connection has room under the upstream's limit and its own, and says when it gains some") {
  UpstreamRig rig;
  rig.peer.send_setting(NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 2);
  const auto fill = [&] {
    int calls = 0;
    for (; rig.connection->has_room() && calls < 1'000; ++calls) rig.call();
    rig.changes = 0;
    return calls;
  };
  CHECK(fill() == 2);

  rig.peer.send_fields(1, ":status: 200", Then::end);
  rig.callers.front().cancel();
  CHECK(rig.changes == 1);
  CHECK(fill() == 1);

  rig.peer.send_setting(NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1'000);
  CHECK(rig.changes == 1);
  CHECK(fill() == 254);
}

TEST_CASE("destroying a call resets its stream, or takes it back if it has not been sent") {
  UpstreamRig rig;
  Caller& sent = rig.call();
  rig.peer.send_fields(sent.id, ":status: 200", Then::more);
  sent.cancel();
  CHECK(sent.at_peer().reset == NGHTTP2_CANCEL);
  rig.peer.send_data(sent.id, "already on its way");

  Caller& unsent = rig.open(UpstreamRig::head_of("GET", Then::end));
  unsent.cancel();
  CHECK(unsent.at_peer().heads.empty());
  CHECK(rig.connection->has_room());
  rig.complete_a_call();
}

TEST_CASE("after a call is cancelled in silence, the upstream gets no more until it answers") {
  UpstreamRig rig;
  Caller& first = rig.call();
  Caller& second = rig.call();
  first.cancel();
  second.cancel();
  CHECK_FALSE(rig.connection->has_room());
  CHECK(rig.peer.settings_frames == 2);

  rig.changes = 0;
  rig.peer.acknowledge_settings();
  CHECK(rig.connection->has_room());
  CHECK(rig.changes == 1);
}

TEST_CASE("an upstream's idle timeout runs from the end of its last call, and ends with a GOAWAY") {
  UpstreamRig rig;
  rig.complete_a_call();
  Caller& caller = rig.call();
  rig.peer.advance(2 * idle_timeout);
  rig.peer.send_fields(caller.id, ":status: 200", Then::end);
  caller.cancel();
  rig.peer.advance(idle_timeout - 1ms);
  CHECK(rig.connection->has_room());

  rig.peer.advance(1ms);
  CHECK(rig.connection->has_ended());
  CHECK(rig.peer.goaways.size() == 1);
  CHECK(rig.peer.line.saw_close);
}

TEST_CASE("an idle upstream that will not read is closed all the same") {
  UpstreamRig rig;
  Caller& caller = rig.call("PUT", Then::more);
  rig.peer.line.accept_only(0);
  caller.write(std::string(60'000, 'x'));
  caller.cancel();
  rig.peer.advance(idle_timeout);
  CHECK(rig.connection->has_ended());
}

TEST_CASE("a call keeps its connection alive after the pool has let go of it") {
  UpstreamRig rig;
  Caller& caller = rig.call();
  rig.connection.reset();
  rig.peer.send_fields(1, ":status: 200", Then::end);
  CHECK(caller.ending == Piece::end);
  caller.cancel();
  CHECK(rig.peer.line.saw_close);
}

}  // namespace retry_proxy::testing
