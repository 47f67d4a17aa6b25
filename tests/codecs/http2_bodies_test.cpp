#include "tests/codecs/http2_rigs.hpp"

// What holds for a stream's bodies at either end of a connection.
namespace retry_proxy::testing {
namespace {

constexpr std::size_t our_window = 256 << 10;
constexpr std::size_t peers_window = NGHTTP2_INITIAL_WINDOW_SIZE;

std::string random_bytes(Random& random, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

}  // namespace

TEST_CASE_TEMPLATE("interleaved bodies and trailers arrive whole, wherever the bytes are split", Rig,
                   ClientRig, UpstreamRig) {
  for (std::uint32_t seed = 1; seed <= 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Rig rig;
    rig.peer.split_bytes(seed);
    rig.peer.give_credit(0, 1 << 20);
    const std::array users{&rig.open_both_ways(), &rig.open_both_ways()};
    std::map<std::int32_t, std::string> sent_in;
    std::map<std::int32_t, std::string> sent_out;
    for (int turn = 0; turn < 12; ++turn) {
      StreamUser& user = *users[random.below(2)];
      const std::string bytes = random_bytes(random, 1 + random.below(std::uint64_t{1} << random.below(16)));
      user.is_reading = random.below(2) == 0;
      if (random.below(2) == 0) {
        sent_in[user.id] += bytes;
        rig.peer.send_data(user.id, bytes);
      } else {
        sent_out[user.id] += bytes;
        user.write(bytes);
      }
    }
    for (StreamUser* user : users) {
      rig.peer.send_fields(user->id, "checksum: in", Then::end);
      user->finish("Checksum: out");
      rig.peer.give_credit(user->id, 1 << 20);
      user->resume_reading();
      const bool bodies_agree = user->body == sent_in[user->id] && user->at_peer().body == sent_out[user->id];
      CHECK(bodies_agree);
      CHECK(user->ending == Piece::end);
      CHECK(user->trailers == "checksum: in\n");
      CHECK(user->at_peer().heads.back() == "checksum: out\n");
      CHECK(user->at_peer().ended);
      CHECK(user->backlog.empty());
    }
  }
}

TEST_CASE_TEMPLATE("the peer gets credit for a stream only as it is read, and other streams go on", Rig,
                   ClientRig, UpstreamRig) {
  Rig rig;
  REQUIRE(rig.peer.settings[NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE] == our_window);
  StreamUser& slow = rig.open_both_ways();
  StreamUser& quick = rig.open_both_ways();
  slow.is_reading = false;
  rig.peer.send_data(slow.id, std::string(our_window, 's'));
  rig.peer.send_data(quick.id, std::string(3 * our_window, 'q'), Then::end);
  CHECK(quick.body.size() == 3 * our_window);
  CHECK(quick.ending == Piece::end);
  CHECK(slow.at_peer().credit == 0);

  slow.resume_reading();
  CHECK(slow.body.size() == our_window);
  CHECK(slow.at_peer().credit == our_window);
}

TEST_CASE_TEMPLATE("unread streams do not use up the connection's window", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  const std::size_t window = peers_window + rig.peer.streams[0].credit;
  for (std::size_t sent = 0; sent <= window; sent += our_window) {
    StreamUser& user = rig.open_both_ways();
    user.is_reading = false;
    rig.peer.send_data(user.id, std::string(our_window, 'x'));
  }
  CHECK(peers_window + rig.peer.streams[0].credit > window + our_window);
  CHECK(rig.peer.goaways.empty());
}

TEST_CASE_TEMPLATE("a peer that sends past its window is stopped", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  user.is_reading = false;
  rig.peer.send_data(user.id, std::string(2 * our_window, 'x'), Then::end);
  user.resume_reading();
  CHECK(user.body.size() <= our_window + (16 << 10));  // nghttp2 passes on the frame that goes too far
  CHECK(user.ending == Piece::broken);
}

TEST_CASE_TEMPLATE("what the peer's window does not admit is a backlog, which credit wakes the writer to see",
                   Rig, ClientRig, UpstreamRig) {
  Rig rig;
  rig.peer.give_credit(0, 1 << 20);
  StreamUser& user = rig.open_both_ways();
  CHECK(user.backlog.empty());
  user.write(std::string(peers_window + 100, 'x'));
  CHECK(user.at_peer().body.size() == peers_window);
  CHECK(user.backlog.bytes == 100);

  rig.peer.give_credit(user.id, 60);
  CHECK(user.backlog.bytes == 40);
  user.write("yz");
  user.finish();
  CHECK(user.backlog.bytes == 42);
  CHECK_FALSE(user.at_peer().ended);

  rig.peer.give_credit(user.id, 100);
  CHECK(user.backlog.empty());
  CHECK(user.at_peer().body.substr(peers_window + 99) == "xyz");
  CHECK(user.at_peer().ended);
}

TEST_CASE_TEMPLATE("a peer that gives credit but does not read still holds the writer back", Rig, ClientRig,
                   UpstreamRig) {
  constexpr std::size_t size = 1 << 20;
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  rig.peer.give_credit(0, size);
  rig.peer.give_credit(user.id, size);
  rig.peer.line.accept_only(0);
  user.write(std::string(size, 'x'));
  CHECK(user.backlog.bytes >= size - ByteQueue::block_size);

  rig.peer.line.accept_all();
  rig.peer.settle();
  CHECK(user.backlog.empty());
  CHECK(user.at_peer().body.size() == size);
}

TEST_CASE_TEMPLATE("an end that is not yet sent is a backlog of no bytes", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  user.sink->finish({});
  CHECK(user.sink->backlog().bytes == 0);
  CHECK_FALSE(user.sink->backlog().empty());
  user.run();
  CHECK(user.backlog.empty());
  CHECK(user.at_peer().ended);
}

TEST_CASE_TEMPLATE("a reset breaks its own stream, after the bytes that came before it", Rig, ClientRig,
                   UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  StreamUser& other = rig.open_both_ways();
  rig.peer.send_bytes(rig.peer.record([&] {
    rig.peer.send_data(user.id, "half");
    rig.peer.reset(user.id, NGHTTP2_CANCEL);
  }));
  CHECK(user.body == "half");
  CHECK(user.ending == Piece::broken);
  CHECK(user.backlog.is_closed);
  user.write("late");
  CHECK(user.at_peer().body.empty());

  rig.peer.send_data(other.id, "whole", Then::end);
  CHECK(other.ending == Piece::end);
  CHECK_FALSE(other.backlog.is_closed);
}

TEST_CASE_TEMPLATE("trailers lose the fields that only a head may have", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  rig.peer.send_fields(user.id, "host: other.test\nproxy-authorization: x\nkept: yes", Then::end);
  CHECK(user.trailers == "kept: yes\n");
}

TEST_CASE_TEMPLATE("trailers over the limit break the body", Rig, ClientRig, UpstreamRig) {
  const std::size_t most = header_limit - std::string_view("t: \r\n").size();
  for (const std::size_t size : {most, most + 1}) {
    Rig rig;
    StreamUser& user = rig.open_both_ways();
    rig.peer.send_fields(user.id, "t: " + std::string(size, 'x'), Then::end);
    CHECK(user.ending == (size == most ? Piece::end : Piece::broken));
  }
}

TEST_CASE_TEMPLATE("a peer that provokes frames and never reads them is cut off", Rig, ClientRig,
                   UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  rig.peer.line.accept_only(0);
  const std::string ping = rig.peer.record([&] { rig.peer.send_frame(NGHTTP2_PING, 0, 0, "12345678"); });
  for (int pings = 0; pings < 10'000 && user.ending == Piece::pending; ++pings) rig.peer.send_bytes(ping);
  CHECK(user.ending == Piece::broken);
}

}  // namespace retry_proxy::testing
