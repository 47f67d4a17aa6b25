#include "tests/codecs/http2_rigs.hpp"

namespace retry_proxy::testing {
namespace {

struct Watched : UpstreamRig {
  Watched() : UpstreamRig(Start::ready, 10s) { complete_a_call(); }

  int probes() const { return peer.settings_frames - 1; }
  // Lets time pass, in which the upstream answers each probe and nothing else.
  void think(Duration time) {
    for (Duration passed{0}; passed < time; passed += 100ms) {
      const int before = probes();
      peer.advance(100ms);
      if (probes() > before) peer.acknowledge_settings();
    }
  }
};

TEST_CASE_FIXTURE(Watched,
                  "a silent connection takes no requests after 2 s, and is dead when a probe has waited 10") {
  const Caller& first = call();
  peer.advance(1'999ms);
  CHECK((connection->has_room() && probes() == 1));
  const Caller& second = call();
  peer.advance(1ms);
  CHECK_FALSE(connection->has_room());
  peer.advance(8'999ms);
  CHECK(first.status == HeadStatus::pending);
  SUBCASE("it answers at last") {
    peer.acknowledge_settings();
    CHECK(connection->has_room());
    think(1min);
    CHECK(first.status == HeadStatus::pending);
  }
  SUBCASE("it does not") {
    peer.advance(1ms);
    for (const Caller* caller : {&first, &second}) {
      const Failure failure = caller->failure.value_or(Failure{});
      CHECK(failure.text() == silent_peer().text());
      CHECK((failure.sent && failure.stale));
    }
    CHECK((connection->has_ended() && peer.line.saw_reset));
  }
}

TEST_CASE_FIXTURE(Watched, "probes are too few for a server to take them for a flood") {
  SUBCASE("one long wait") {
    call();
    think(10min);
    CHECK(probes() == 2);
  }
  SUBCASE("many slow replies") {
    for (int i = 0; i < 50; ++i) {
      call();
      think(1'200ms);
    }
    CHECK(probes() == 10);
  }
  SUBCASE("quick replies, and none") {
    for (int i = 0; i < 10; ++i) {
      complete_a_call();
      think(5s);
    }
    CHECK(probes() == 0);
  }
  CHECK(connection->has_room());
}

TEST_CASE_FIXTURE(Watched, "a connection that is slowly taking an upload is not dead") {
  Caller& upload = call("PUT", Then::more);
  peer.line.accept_only(0);
  upload.write(std::string(60'000, 'x'));
  for (int i = 0; i < 10; ++i) {
    peer.advance(9s);
    peer.line.accept_only(1'000);
    peer.settle();
  }
  CHECK_FALSE(connection->has_ended());
  peer.advance(10s);
  CHECK(connection->has_ended());
}

TEST_CASE_FIXTURE(Watched,
                  "an upload that has left is given time to arrive, until the upstream has answered") {
  call("PUT", Then::more).write(std::string(48'000, 'x'));
  SUBCASE("silence") { peer.advance(12'999ms); }
  SUBCASE("silence after an answer") {
    peer.send_fields(callers.back().id, ":status: 200", Then::more);
    peer.advance(10'999ms);
  }
  CHECK_FALSE(connection->has_ended());
  peer.advance(1ms);
  CHECK(connection->has_ended());
}

TEST_CASE("with dead_after off, a silent connection is left alone") {
  UpstreamRig rig;
  const Caller& caller = rig.call();
  rig.peer.advance(1h);
  CHECK(
      (caller.status == HeadStatus::pending && rig.connection->has_room() && rig.peer.settings_frames == 1));
}

TEST_CASE("only a GOAWAY without an error, from a connection that has served, is a routine retirement") {
  const auto is_retired = [](char last_stream, char error) {
    UpstreamRig rig;
    rig.call();
    const Caller& later = rig.call();
    rig.peer.send_frame(NGHTTP2_GOAWAY, 0, 0, std::string{0, 0, 0, last_stream, 0, 0, 0, error});
    return later.failure && later.failure->was_retired;
  };
  CHECK(is_retired(1, NGHTTP2_NO_ERROR));
  CHECK_FALSE(is_retired(0, NGHTTP2_NO_ERROR));
  CHECK_FALSE(is_retired(1, NGHTTP2_ENHANCE_YOUR_CALM));
}

TEST_CASE("a demand for HTTP/1.1 leaves a request unsent, unless the upstream may have begun on it") {
  UpstreamRig rig;
  const auto verdict = [](const Caller& caller) {
    const Failure failure = caller.failure.value_or(Failure{});
    return std::string(failure.needs_http1 ? "step down" : "fail") + (failure.sent ? ", sent" : "");
  };
  const Caller& first = rig.call();
  const Caller& second = rig.call();
  SUBCASE("by RST_STREAM") {
    rig.peer.send_fields(first.id, ":status: 103", Then::more);
    for (const Caller* caller : {&first, &second}) rig.peer.reset(caller->id, NGHTTP2_HTTP_1_1_REQUIRED);
    CHECK(verdict(first) == "fail, sent");
  }
  SUBCASE("by GOAWAY") {
    rig.peer.send_frame(NGHTTP2_GOAWAY, 0, 0, std::string{0, 0, 0, 1, 0, 0, 0, NGHTTP2_HTTP_1_1_REQUIRED});
    rig.peer.close(IoStatus::end);
    CHECK(verdict(first) == "step down, sent");
  }
  CHECK(verdict(second) == "step down");
}

}  // namespace
}  // namespace retry_proxy::testing
