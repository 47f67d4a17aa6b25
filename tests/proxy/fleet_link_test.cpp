#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <vector>

#include "proxy/fleet/store_session.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

// One session with a store that runs each command half way through its round trip.
class StoreRig {
 public:
  explicit StoreRig(Duration round_trip) : round_trip_(round_trip) { task_.wake(); }

  void run_for(Duration time) {
    for (Duration passed{0}; passed < time && !fault; passed += 1ms) {
      commands_.feed(std::exchange(far_.received, {}));
      while (const auto command = commands_.next()) {
        const Elapsed arrival = loop_.now().time_since_epoch() + round_trip_ / 2 + offset;
        replies_.emplace_back(loop_.now() + round_trip_, reply_to(command->texts, arrival));
      }
      for (; !is_silent && !replies_.empty() && replies_.front().first <= loop_.now(); replies_.pop_front())
        far_.send(replies_.front().second);
      loop_.settle();
      loop_.advance(1ms);
    }
  }
  bool has_joined() const { return session_.has_joined(); }

  Elapsed offset = 1'800'000'000s + 77ms;
  bool is_silent = false;
  std::optional<std::string> fault;
  // For each command on a round's key, how long after that round's beginning it was run.
  std::map<std::string, std::vector<Elapsed>> lateness;

 private:
  std::string reply_to(const std::vector<std::string>& words, Elapsed time) {
    if (words[0] == "TIME")
      return fleet::encode_command({std::to_string(time / 1s), std::to_string(time % 1s / 1us)});
    if (words.size() > 1)
      lateness[words[0]].push_back(time -
                                   std::stoll(words[1].substr(words[1].rfind(':') + 1)) * FleetRound::length);
    return words[0] == "HVALS" ? "*0\r\n" : "+OK\r\n";
  }

  Duration round_trip_;
  FakeLoop loop_;
  FarEnd far_;
  fleet::ReplyReader commands_;
  std::deque<std::pair<TimePoint, std::string>> replies_;
  config::Fleet settings_;
  FleetMember member_{1};
  Chore task_{loop_, [this] { fault = session_.poll(); }};
  fleet::StoreSession session_{task_, connect(), settings_, member_, 1};

  std::unique_ptr<Transport> connect() {
    auto transport = std::make_unique<FakeTransport>(far_);
    transport->set_task(&task_);
    return transport;
  }
};

bool are_all_within(const std::vector<Elapsed>& times, Elapsed least, Elapsed most) {
  return std::ranges::all_of(times, [&](Elapsed time) { return time >= least && time <= most; });
}

}  // namespace

TEST_CASE("a member posts as each of the store's rounds begins, and fetches at its middle") {
  StoreRig rig(10ms);
  rig.run_for(10s);
  CHECK((rig.has_joined() && !rig.fault));
  CHECK(rig.lateness["HSET"].size() == 50);
  CHECK(are_all_within(rig.lateness["HSET"], 4ms, 7ms));
  CHECK(are_all_within(rig.lateness["HVALS"], 99ms, 102ms));
}

TEST_CASE("a member follows a jump of the store's clock either way") {
  for (const Elapsed jump : {Elapsed(1h + 50ms), Elapsed(-1h - 50ms), Elapsed(-250ms)}) {
    StoreRig rig(2ms);
    rig.run_for(2s);
    rig.offset += jump;
    rig.run_for(1600ms);
    rig.lateness.clear();
    rig.run_for(2s);
    CHECK(rig.lateness["HSET"].size() == 10);
    CHECK(are_all_within(rig.lateness["HSET"], 0ms, 3ms));
  }
}

TEST_CASE("a distant store is joined in every round") {
  StoreRig rig(300ms);
  rig.run_for(10s);
  CHECK((rig.has_joined() && !rig.fault));
  CHECK(rig.lateness["HVALS"].size() >= 47);
}

TEST_CASE("a silent store gets three rounds of commands, and is given up after a second") {
  StoreRig rig(2ms);
  rig.run_for(1s + 50ms);
  rig.is_silent = true;
  rig.lateness.clear();
  rig.run_for(990ms);
  CHECK(!rig.fault);
  rig.run_for(220ms);
  CHECK(rig.fault == "no reply within 1s");
  CHECK(rig.lateness["HSET"].size() == 3);
}

TEST_CASE("a slow answer does not spoil what quick ones have told of the store's clock") {
  fleet::StoreClock clock;
  const TimePoint start{1h};
  clock.note(1'000s + 1ms, start, start + 2ms);
  clock.note(1'001s + 1ms, start + 1s, start + 1s + 400ms);
  CHECK(std::chrono::abs(clock.beginning_of(5'010) - (start + 2s)) < 1ms);
}

TEST_CASE("a reply is read in any pieces, with its bytes intact and an error at any depth found") {
  const std::string binary("a\0\r\nb", 5);
  fleet::ReplyReader reader;
  std::vector<fleet::StoreReply> replies;
  for (const char byte : fleet::encode_command({binary, ""}) + "*3\r\n:1\r\n$-1\r\n*1\r\n-OOM no\r\n") {
    reader.feed({&byte, 1});
    if (auto reply = reader.next()) replies.push_back(std::move(*reply));
  }
  REQUIRE(replies.size() == 2);
  CHECK(replies[0].texts == std::vector<std::string>{binary, ""});
  CHECK((!replies[0].error && replies[1].error == "OOM no"));
}

TEST_CASE("a reply is bounded by what arrives, whatever it announces") {
  const auto fault_after = [](std::string_view start, const std::string& piece) {
    fleet::ReplyReader reader;
    reader.feed(start);
    for (std::size_t fed = 0; !reader.next() && reader.fault().empty() && fed < 40 << 20; fed += piece.size())
      reader.feed(piece);
    return std::string(reader.fault());
  };
  CHECK(fault_after("$2000000000\r\n", std::string(1 << 20, 'x')) == "its reply is larger than 32 MiB");
  CHECK(fault_after("*2000000000\r\n", "+\r\n") == "its reply has too many parts");
  CHECK(fault_after("", "*1\r\n") == "its reply is not in the protocol of Valkey and Redis");
}

}  // namespace retry_proxy::testing
