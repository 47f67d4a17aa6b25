#include "proxy/http2/intake.hpp"
#include "tests/codecs/http2_rigs.hpp"

// What holds for a stream's bodies at either end of a connection.
namespace retry_proxy::testing {
namespace {

constexpr std::size_t our_window = 64 << 10;
constexpr std::size_t wide_window = 256 << 10;
constexpr std::size_t peers_window = NGHTTP2_INITIAL_WINDOW_SIZE;

std::string random_bytes(Random& random, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

// Sends as fast as the window allows, and returns the most that it could then send unread.
std::size_t window_after(StreamUser& user, std::size_t size) {
  const auto window = [&user] { return our_window + user.at_peer().credit - user.body.size(); };
  while (user.body.size() < size) {
    REQUIRE(window() > 0);
    user.peer.send_data(user.id, std::string(window(), 'x'));
  }
  return window();
}

bool is_wide(std::size_t window) { return window > our_window && window <= wide_window; }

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
      const bool fits = sent_in[user.id].size() + bytes.size() <= our_window + user.at_peer().credit;
      if (random.below(2) == 0 && fits) {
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
  CHECK(slow.at_peer().credit == wide_window);
}

TEST_CASE_TEMPLATE("a piece counts against the window until the next is asked for", Rig, ClientRig,
                   UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  user.is_reading = false;
  rig.peer.send_data(user.id, std::string(our_window, 'x'));
  std::size_t before_last = 0;
  for (std::size_t taken = 0; taken < our_window; taken += user.source->read_body(nullptr).size)
    before_last = taken;
  user.run();
  CHECK(user.at_peer().credit <= before_last);
}

TEST_CASE_TEMPLATE("a connection has few wide windows, and keeps some for long bodies", Rig, ClientRig,
                   UpstreamRig) {
  using http2::Intake;
  Rig rig;
  std::vector<StreamUser*> users;
  while (users.size() <= Intake::most_wide_windows) users.push_back(&rig.open_both_ways());
  for (std::size_t i = 0; i < users.size(); ++i)
    CHECK(is_wide(window_after(*users[i], 2 * our_window)) == (i < Intake::most_wide_windows / 2));
  for (std::size_t i = Intake::most_wide_windows / 2; i < users.size(); ++i)
    CHECK(is_wide(window_after(*users[i], Intake::long_body + our_window)) ==
          (i < Intake::most_wide_windows));

  rig.peer.send_data(users.front()->id, "", Then::end);
  CHECK(is_wide(window_after(*users.back(), Intake::long_body + 4 * our_window)));
}

TEST_CASE("after a large response the next few start with a wide window, and otherwise none does") {
  UpstreamRig rig;
  const auto credit_before_response = [&rig](std::size_t size) {
    Caller& caller = rig.call();
    const std::size_t credit = caller.at_peer().credit;
    rig.peer.send_fields(caller.id, ":status: 200", Then::more);
    window_after(caller, size);
    caller.cancel();
    return credit;
  };
  CHECK(credit_before_response(2 * our_window) == 0);
  for (int call = 0; call < 16; ++call) CHECK(credit_before_response(0) == wide_window - our_window);
  CHECK(credit_before_response(0) == 0);
}

TEST_CASE_TEMPLATE("a stream that trickles keeps its first window", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  for (int second = 0; second < 40; ++second) {
    rig.peer.send_data(user.id, std::string(4'000, 'x'));
    rig.peer.advance(1s);
  }
  CHECK(user.body.size() == 160'000);
  CHECK(user.at_peer().credit <= user.body.size());
}

TEST_CASE_TEMPLATE("padding does not wear the window down", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  StreamUser& user = rig.open_both_ways();
  const std::string frame = "\xff" + std::string(100, 'x') + std::string(255, '\0');
  for (std::size_t sent = frame.size(); sent < 2 * wide_window; sent += frame.size()) {
    REQUIRE(sent <= our_window + user.at_peer().credit);
    rig.peer.send_frame(NGHTTP2_DATA, NGHTTP2_FLAG_PADDED, user.id, frame);
  }
  CHECK(user.body.size() == 2 * wide_window / frame.size() * 100);
}

TEST_CASE_TEMPLATE("unread streams do not use up the connection's window", Rig, ClientRig, UpstreamRig) {
  Rig rig;
  const std::size_t window = peers_window + rig.peer.streams[0].credit;
  for (std::uint32_t streams = 0; streams < http2::max_concurrent_streams; ++streams) {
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
