#include "tests/proxy/pools.hpp"

namespace retry_proxy::testing {
namespace {

std::string frame(char type, std::uint32_t stream, const std::string& payload) {
  return std::string{0, 0, static_cast<char>(payload.size()), type, 0, 0, 0, 0, static_cast<char>(stream)} +
         payload;
}
std::string settings_with_streams(int most) { return frame(4, 0, {0, 3, 0, 0, 0, static_cast<char>(most)}); }
std::string goaway_after(int streams) {
  return frame(7, 0, {0, 0, 0, static_cast<char>(2 * streams - 1), 0, 0, 0, 0});
}

class SharedConnections : public Pools {
 public:
  std::vector<Borrower*> crowd(int count) {
    std::vector<Borrower*> borrowers;
    borrowers.reserve(count);
    for (int i = 0; i < count; ++i) borrowers.push_back(&borrow(*one));
    return borrowers;
  }
  static long served(const std::vector<Borrower*>& borrowers) {
    return std::ranges::count_if(borrowers, [](Borrower* each) { return each->stream != nullptr; });
  }
  void send(std::size_t line, const std::string& bytes) {
    lines[line].far.send(bytes);
    loop.settle();
  }

  Balancer* one = &balancer({"192.0.2.1"}, config::Http2::always);
};

TEST_CASE_FIXTURE(SharedConnections, "requests that a connection cannot take open others side by side") {
  mute = {"192.0.2.1"};
  int streams = 0;
  SUBCASE("one stream") { streams = 1; }
  SUBCASE("a few") { streams = 7; }
  SUBCASE("enough") { streams = 100; }
  const auto borrowers = crowd(40);
  REQUIRE(lines.size() == 1);
  // Each greeting takes nearly all of the time that there is to connect.
  loop.advance(1'900ms);
  send(0, settings_with_streams(streams));
  const std::size_t needed = (40 + streams - 1) / streams;
  CHECK(lines.size() == needed);
  loop.advance(1'900ms);
  for (std::size_t line = 1; line < lines.size(); ++line) send(line, settings_with_streams(streams));
  CHECK(served(borrowers) == 40);
  CHECK(lines.size() == needed);
}

TEST_CASE_FIXTURE(SharedConnections, "a dial that is shared and hangs fails all in the time to connect") {
  mute = {"192.0.2.1"};
  const auto borrowers = crowd(10);
  loop.advance(2s);
  for (const Borrower* each : borrowers) CHECK(each->failure.fault == Fault::connect_timeout);
}

TEST_CASE_FIXTURE(SharedConnections,
                  "a server that twice retires a connection after as many streams gets no more on one") {
  const auto retire_after = [&](int streams) {
    const auto borrowers = crowd(streams + 1);
    send(lines.size() - 1, goaway_after(streams));
    CHECK(borrowers.front()->stream->read_head() == HeadStatus::pending);
    CHECK(borrowers.back()->stream->failure().was_retired);
  };
  retire_after(2);
  retire_after(3);
  retire_after(3);
  REQUIRE(lines.size() == 3);
  const auto borrowers = crowd(9);
  CHECK((served(borrowers) == 9 && lines.size() == 6));
  SUBCASE("for as long as it does so") {
    for (const std::size_t line : {3, 4, 5}) send(line, goaway_after(3));
    for (Borrower* each : borrowers) drop(*each);
    CHECK((served(crowd(9)) == 9 && lines.size() == 9));
  }
  SUBCASE("until it stops") {
    for (Borrower* each : borrowers) drop(*each);
    CHECK((served(crowd(9)) == 9 && lines.size() == 7));
  }
}

TEST_CASE_FIXTURE(SharedConnections,
                  "new requests leave a silent connection, unless the whole server is busy") {
  dead_after = 10s;
  one = &balancer({"192.0.2.1"}, config::Http2::always);
  const Borrower& swallowed = borrow(*one);
  loop.advance(2s);
  SUBCASE("it is the connection") {
    CHECK(served(crowd(3)) == 3);
    CHECK(lines.size() == 2);
  }
  SUBCASE("it is the server") {
    mute = {"192.0.2.1"};
    const auto borrowers = crowd(3);
    loop.advance(2s);
    CHECK((served(borrowers) == 3 && open_lines() == 1));
  }
  SUBCASE("it is the server, which has closed its listener") {
    refusing = {"192.0.2.1"};
    CHECK((served(crowd(3)) == 3 && open_lines() == 1));
  }
  SUBCASE("the machine has gone, and a request that is not sent can go elsewhere") {
    silent = {"192.0.2.1"};
    const auto borrowers = crowd(3);
    loop.advance(2s);
    CHECK(served(borrowers) == 0);
  }
  CHECK(swallowed.stream->read_head() == HeadStatus::pending);
}

TEST_CASE_FIXTURE(Pools,
                  "under max_connections, a name's addresses share the HTTP/2 connection that there is") {
  upstream->set_max_connections(1);
  Balancer& named = balancer({"app.test"}, config::Http2::always);
  const Borrower& running = borrow(named);
  while (!running.stream) loop.settle();
  SUBCASE("its address is in service") {
    for (int i = 0; i < 5; ++i) CHECK(borrow(named).stream);
    CHECK(lines.size() == 1);
  }
  SUBCASE("no address is in service") {
    upstream->roster().configure({.balance = Balance::round_robin}, true, loop.now());
    for (const Roster::Reading& reading : upstream->roster().read()) {
      for (int i = 0; i < 5; ++i) upstream->roster().on_check(reading.name, "sick", loop.now());
    }
    for (int i = 0; i < 5; ++i) CHECK(borrow(named).stream);
    CHECK(lines.size() == 1);
  }
  SUBCASE("it is out of service, and then its streams keep nobody waiting") {
    upstream->roster().configure({}, true, loop.now());
    for (const Roster::Reading& reading : upstream->roster().read()) {
      for (int i = 0; i < 5; ++i)
        upstream->roster().on_check(reading.name, reading.name.ip == lines[0].ip ? "sick" : "", loop.now());
    }
    CHECK(borrow(named).stream);
    REQUIRE(lines.size() == 2);
    CHECK(lines[1].ip != lines[0].ip);
    CHECK(running.stream->read_head() == HeadStatus::pending);
  }
}

}  // namespace
}  // namespace retry_proxy::testing
