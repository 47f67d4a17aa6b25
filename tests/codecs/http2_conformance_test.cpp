#include "tests/codecs/http2_rigs.hpp"

// What a client may send in each state of a stream: RFC 9113, sections 5.1, 5.1.1 and 6.1.
namespace retry_proxy::testing {
namespace {

constexpr std::array<std::uint8_t, 2> message_frames{NGHTTP2_DATA, NGHTTP2_HEADERS};

void send_last_frame(ClientRig& rig, std::uint8_t type, std::int32_t id) {
  if (type == NGHTTP2_DATA) return rig.peer.send_data(id, "late", Then::end);
  rig.peer.send_fields(id, "x-late: 1", Then::end);
}

void answer_in_full(Handler& handler) {
  handler.send_head(204, Then::end);
  handler.close();
}

void check_ended_with(const ClientRig& rig, std::uint32_t error) {
  REQUIRE(rig.peer.goaways.size() == 1);
  CHECK(rig.peer.goaways[0].error == error);
  CHECK(rig.peer.line.saw_shutdown);
}

void check_still_serves(ClientRig& rig) {
  CHECK(rig.peer.goaways.empty());
  CHECK(rig.request("GET", Then::end, "x-late: 1").request.fields.find("x-late") == "1");
}

}  // namespace

TEST_CASE("a frame on an idle stream ends the connection") {
  for (const std::uint8_t type : std::to_array<std::uint8_t>(
           {NGHTTP2_DATA, NGHTTP2_RST_STREAM, NGHTTP2_WINDOW_UPDATE, NGHTTP2_CONTINUATION})) {
    ClientRig rig;
    rig.peer.send_frame(type, 0, 1, std::string_view("\0\0\0\1", 4));
    check_ended_with(rig, NGHTTP2_PROTOCOL_ERROR);
  }
}

TEST_CASE("a frame after the end of a request ends the connection, whether or not it has been answered") {
  for (const std::uint8_t type : message_frames) {
    for (const bool is_answered : {false, true}) {
      for (const Then then : {Then::end, Then::more}) {
        ClientRig rig;
        rig.peer.split_bytes(type + 2 * is_answered);
        Handler& handler = rig.request("PUT", then);
        if (then == Then::more) send_last_frame(rig, type, 1);
        if (is_answered) answer_in_full(handler);
        REQUIRE(rig.peer.goaways.empty());
        send_last_frame(rig, type, 1);
        check_ended_with(rig, NGHTTP2_STREAM_CLOSED);
      }
    }
  }
}

TEST_CASE("a stream that closed long ago is still known to be closed") {
  ClientRig rig;
  for (int i = 0; i < 600; ++i) {
    Handler& handler = rig.request("PUT", Then::more);
    rig.peer.send_data(handler.id, "body", Then::end);
    answer_in_full(handler);
  }
  send_last_frame(rig, NGHTTP2_DATA, 1);
  check_ended_with(rig, NGHTTP2_STREAM_CLOSED);
}

TEST_CASE("a frame after the client's own reset is an error of that stream alone") {
  for (const std::uint8_t type : message_frames) {
    ClientRig rig;
    rig.request("PUT", Then::more);
    rig.peer.reset(1, NGHTTP2_CANCEL);
    REQUIRE_FALSE(rig.peer.streams[1].reset);
    rig.peer.send_bytes(rig.peer.record([&] {
      if (type == NGHTTP2_DATA) rig.peer.send_data(1, "more");
      send_last_frame(rig, type, 1);
    }));
    CHECK(rig.peer.streams[1].reset == NGHTTP2_STREAM_CLOSED);
    check_still_serves(rig);
  }
}

TEST_CASE("a CONTINUATION on a closed stream ends the connection") {
  ClientRig rig;
  answer_in_full(rig.request("GET", Then::end));
  rig.peer.send_frame(NGHTTP2_CONTINUATION, NGHTTP2_FLAG_END_HEADERS, 1, "\x82");
  check_ended_with(rig, NGHTTP2_PROTOCOL_ERROR);
}

TEST_CASE("a frame inside a head is a protocol error, although its stream has also ended") {
  ClientRig rig;
  rig.peer.send_bytes(rig.peer.record([&] {
    rig.peer.send_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_STREAM, 1, "\x82");
    send_last_frame(rig, NGHTTP2_DATA, 1);
  }));
  check_ended_with(rig, NGHTTP2_PROTOCOL_ERROR);
}

TEST_CASE("a new stream whose id is even, or lower than the last, ends the connection") {
  for (const auto& [first, second] : {std::pair{1, 2}, {5, 3}, {3, 1}, {0x7fff'ffff, 7}}) {
    ClientRig rig;
    rig.peer.send_fields(first, request_fields("GET"), Then::end);
    rig.peer.send_fields(second, request_fields("GET"), Then::end);
    check_ended_with(rig, NGHTTP2_PROTOCOL_ERROR);
    CHECK(rig.handlers.size() == 1);
  }
}

TEST_CASE("ids may be skipped, and a PRIORITY frame uses none up") {
  ClientRig rig;
  rig.peer.send_frame(NGHTTP2_PRIORITY, 0, 99, std::string_view("\0\0\0\0\1", 5));
  Handler& upload = rig.request("PUT", Then::more);
  rig.next_id = 11;
  check_still_serves(rig);
  rig.peer.send_fields(1, "sum: 1", Then::end);
  CHECK(upload.trailers == "sum: 1\n");
  check_still_serves(rig);
}

TEST_CASE("credit, priority and resets may follow a stream's close") {
  ClientRig rig;
  answer_in_full(rig.request("GET", Then::end));
  rig.peer.give_credit(1, 10);
  rig.peer.send_frame(NGHTTP2_PRIORITY, 0, 1, std::string_view("\0\0\0\0\1", 5));
  rig.peer.reset(1, NGHTTP2_CANCEL);
  rig.peer.reset(1, NGHTTP2_CANCEL);
  CHECK_FALSE(rig.peer.streams[1].reset);
  check_still_serves(rig);
}

TEST_CASE("frames that cross our reset are dropped, however many streams we have reset since") {
  for (const int resets : {1, 600}) {
    ClientRig rig;
    for (int i = 0; i < resets; ++i) answer_in_full(rig.request("PUT", Then::more));
    for (std::int32_t id = 1; id < rig.next_id; id += 2) {
      REQUIRE(std::exchange(rig.peer.streams[id].reset, std::nullopt) == NGHTTP2_NO_ERROR);
      rig.peer.send_data(id, "more");
      send_last_frame(rig, NGHTTP2_HEADERS, id);
      CHECK_FALSE(rig.peer.streams[id].reset);
    }
    check_still_serves(rig);
  }
}

TEST_CASE("an upload goes on although hundreds of later streams were cancelled") {
  ClientRig rig;
  Handler& upload = rig.request("PUT", Then::more);
  for (int i = 0; i < 600; ++i) rig.peer.reset(rig.request("PUT", Then::more).id, NGHTTP2_CANCEL);
  rig.peer.send_data(1, "body", Then::end);
  CHECK(upload.ending == Piece::end);
  check_still_serves(rig);
}

TEST_CASE("the body of a stream that was refused or malformed is dropped") {
  ClientRig rig(Start::before_settings);
  rig.peer.send_fields(1, request_fields("PUT", "connection: close"), Then::more);
  rig.next_id = 3;
  for (std::uint32_t i = 0; i < http2::max_concurrent_streams; ++i) rig.request("GET", Then::end);
  rig.peer.send_fields(rig.next_id, request_fields("PUT"), Then::more);
  for (const std::int32_t id : {1, rig.next_id}) {
    REQUIRE(rig.peer.streams[id].reset);
    send_last_frame(rig, NGHTTP2_DATA, id);
  }
  CHECK(rig.peer.goaways.empty());
}

}  // namespace retry_proxy::testing
