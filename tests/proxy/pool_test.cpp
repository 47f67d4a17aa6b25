#include <doctest/doctest.h>

#include <list>
#include <set>
#include <thread>

#include "policies/random.hpp"
#include "proxy/upstream/balancer.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view http2_settings{"\0\0\0\4\0\0\0\0\0", 9};
constexpr std::string_view http2_goaway_after_first_stream{"\0\0\10\7\0\0\0\0\0\0\0\0\1\0\0\0\0", 17};

// One attempt: it takes a lease, and sends a request once it has a connection.
struct Borrower final : Task {
  Borrower(Loop& on, Connector& connector, const LeaseTerms& terms, Visits earlier)
      : Task(on), visits(std::move(earlier)), lease(connector.lease(*this, terms, visits, ties)) {
    wake();
  }

  void run() override {
    if (!lease) return;
    const IoStatus status = lease->poll();
    endpoint = lease->endpoint();
    if (status == IoStatus::blocked) return;
    if (status == IoStatus::ok) stream = lease->open({{}, "GET", "/", "app"});
    if (stream) stream->flush();
    failure = lease->failure();
    lease.reset();
  }

  Visits visits;
  Ties ties;
  std::unique_ptr<Lease> lease;
  std::unique_ptr<UpstreamStream> stream;
  Failure failure;
  std::size_t endpoint = 0;
};

// Pools of one upstream on a fake network. They reach each other only by mail, as those of two workers do.
class Pools {
 public:
  struct Line {
    std::string ip;
    FarEnd far;
  };

  Balancer& balancer(const std::vector<std::string>& hosts = {"192.0.2.1"}, config::Http2 http2 = {}) {
    std::vector<std::shared_ptr<Pool>> own;
    own.reserve(hosts.size());
    for (const std::string& host : hosts) {
      own.push_back(pools_.emplace_back(
          std::make_shared<Pool>(loop, network_, upstream,
                                 PoolSettings{.address = {host, 80}, .http2 = http2, .idle_timeout = 1min})));
    }
    return balancers_.emplace_back(std::move(own));
  }

  // Its URL is http://api.test, and its egress proxy is at 192.0.2.9.
  Balancer& proxied(bool is_forwarded, config::Http2 http2 = {}) {
    const PoolSettings settings{.address = {"api.test", 80},
                                .http2 = http2,
                                .proxy = config::EgressProxy{{"192.0.2.9", 3128}, "Basic YTpi"},
                                .is_forwarded = is_forwarded};
    pools_.push_back(std::make_shared<Pool>(loop, network_, upstream, settings));
    return balancers_.emplace_back(std::vector{pools_.back()});
  }

  // Has the egress proxy agree to the last connection's CONNECT, and forgets what was asked.
  void open_tunnel(const std::string& early_bytes = "") {
    REQUIRE(std::exchange(lines.back().far.received, "").starts_with("CONNECT api.test:80 "));
    lines.back().far.send("HTTP/1.1 200 OK\r\n\r\n" + early_bytes);
    loop.settle();
  }

  Borrower& borrow(Connector& connector, const LeaseTerms& terms = {2s, 30s}, const Visits& visits = {}) {
    Borrower& borrower = borrowers_.emplace_back(loop, connector, terms, visits);
    loop.settle();
    return borrower;
  }

  // Answers its request, which frees the connection.
  void finish(Borrower& borrower, const std::string& fields = "") {
    REQUIRE(borrower.stream);
    const auto line = std::ranges::find_if(lines, [&](Line& one) { return one.far.serves(borrower); });
    REQUIRE(line != lines.end());
    line->far.send("HTTP/1.1 204 No Content\r\n" + fields + "\r\n");
    REQUIRE(borrower.stream->read_head() == HeadStatus::final);
    drop(borrower);
  }

  void drop(Borrower& borrower) {
    borrower.stream.reset();
    borrower.lease.reset();
    loop.settle();
  }

  // Closes the upstream's end of the connections that the proxy has shut down.
  void answer_shutdowns() {
    for (Line& line : lines) {
      if (line.far.saw_shutdown) line.far.close(IoStatus::end);
    }
    loop.settle();
  }

  long open_lines(std::string_view only_to = "") const {
    return std::ranges::count_if(lines, [&](const Line& line) {
      return (only_to.empty() || line.ip == only_to) && !line.far.saw_close;
    });
  }

  Pool& pool(std::size_t number) { return *pools_[number]; }

  FakeLoop loop;
  std::shared_ptr<Upstream> upstream = std::make_shared<Upstream>();
  std::deque<Line> lines;
  std::set<std::string> refusing;
  std::set<std::string> silent;
  std::set<std::string> mute;  // they accept, and send no HTTP/2 settings
  int dials = 0;

 private:
  struct FakeDial final : Dial {
    IoStatus poll() override { return status; }
    IoStatus status = IoStatus::ok;
  };

  std::unique_ptr<Dial> dial(Task& task, const std::string& ip, Alpn offer) {
    ++dials;
    auto result = std::make_unique<FakeDial>();
    if (silent.contains(ip)) {
      result->status = IoStatus::blocked;
    } else if (refusing.contains(ip)) {
      result->status = IoStatus::failed;
      result->failure = {Fault::refused};
    } else {
      FarEnd& far = lines.emplace_back(Line{ip}).far;
      if (offer == Alpn::http2 && !mute.contains(ip)) far.send(http2_settings);
      result->transport = std::make_unique<FakeTransport>(far);
      result->transport->set_task(&task);
    }
    return result;
  }

  Network network_{
      [this](Task& task, const SocketAddress& address, TlsPeer*, Alpn offer) {
        return dial(task, address.ip(), offer);
      },
      [](const std::string&, std::uint16_t port) {
        return Lookup{{look_up("192.0.2.1", port).addresses[0], look_up("192.0.2.2", port).addresses[0]}};
      }};
  std::vector<std::shared_ptr<Pool>> pools_;
  std::list<Balancer> balancers_;
  std::list<Borrower> borrowers_;
};

}  // namespace

TEST_CASE_FIXTURE(Pools, "a connection is used again until it has been idle too long") {
  Balancer& one = balancer();
  finish(borrow(one));
  loop.advance(59s);
  finish(borrow(one));
  CHECK(lines.size() == 1);
  loop.advance(1min);
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "a connection is let go a second before the upstream says it will") {
  Balancer& one = balancer();
  finish(borrow(one), "Keep-Alive: timeout=5\r\n");
  loop.advance(3'999ms);
  CHECK(open_lines() == 1);
  loop.advance(1ms);
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "a connection that cannot be trusted is not used again") {
  Balancer& one = balancer();
  Borrower& first = borrow(one);
  SUBCASE("its request was cancelled") { drop(first); }
  SUBCASE("the upstream said it would close") { finish(first, "Connection: close\r\n"); }
  SUBCASE("it closed while idle") {
    finish(first);
    lines[0].far.close(IoStatus::end);
  }
  SUBCASE("it spoke while idle") {
    finish(first);
    lines[0].far.send("HTTP/1.1 408 Request Timeout\r\n\r\n");
  }
  loop.settle();
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "an address that fails leaves time for the next, and is then avoided") {
  SUBCASE("refusing") { refusing = {"192.0.2.1"}; }
  SUBCASE("silent") { silent = {"192.0.2.1"}; }
  Balancer& named = balancer({"app.test"});
  Borrower& first = borrow(named);
  // The lookup answers from a thread of its own.
  while (loop.posts_run() == 0) {
    std::this_thread::yield();
    loop.settle();
  }
  loop.advance(1s);
  REQUIRE(first.stream);
  for (int more = 0; more < 3; ++more) CHECK(borrow(named).stream);
  for (const Line& line : lines) CHECK(line.ip == "192.0.2.2");
}

TEST_CASE_FIXTURE(Pools, "a failed connect moves on to another URL within the attempt's time") {
  Balancer& list = balancer({"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"});
  silent = {"192.0.2.1", "192.0.2.3"};
  refusing = {"192.0.2.2"};
  const Borrower& attempt = borrow(list);
  loop.advance(1'499ms);
  CHECK_FALSE(attempt.stream);
  loop.advance(1ms);
  CHECK(attempt.stream);
  CHECK(attempt.endpoint == 3);
}

TEST_CASE_FIXTURE(Pools,
                  "when a long list is down, an attempt tries few of it, and still finds one that is back") {
  std::vector<std::string> hosts;
  for (int last = 1; last <= 50; ++last) hosts.push_back("192.0.2." + std::to_string(last));
  refusing = {hosts.begin(), hosts.end()};
  Balancer& list = balancer(hosts);
  CHECK(borrow(list).failure.fault == Fault::refused);
  CHECK(std::exchange(dials, 0) == 50);
  CHECK_FALSE(borrow(list).failure.sent);
  CHECK(dials == 8);
  refusing.erase(hosts.back());
  for (int attempts = 1; !borrow(list).stream; ++attempts) REQUIRE(attempts < 7);
}

TEST_CASE_FIXTURE(
    Pools, "an address that accepts and says nothing leaves time too, if replies are known to be quick") {
  Balancer& both = balancer({"192.0.2.1", "192.0.2.2"}, config::Http2::always);
  mute = {"192.0.2.2"};
  const LeaseTerms terms{2s};
  Visits visits;
  Ties ties;
  Chore idle(loop, [] {});
  const auto first = both.lease(idle, terms, visits, ties);
  while (first->poll() == IoStatus::blocked) loop.settle();
  bool is_known = false;
  SUBCASE("known") { is_known = true; }
  SUBCASE("unknown") {}
  first->booking().report(is_known ? Showing::served : Showing::nothing, loop.now());
  const Borrower& attempt = borrow(both);
  REQUIRE_FALSE(attempt.stream);
  loop.advance(1s);
  CHECK((attempt.stream != nullptr) == is_known);
}

TEST_CASE_FIXTURE(Pools, "URLs take turns, also for requests that have been to another upstream") {
  Balancer& first = balancer({"192.0.2.1", "192.0.2.2"});
  Balancer& second = balancer({"192.0.2.3", "192.0.2.4"});
  for (const std::size_t turn : {0, 1, 0, 1}) {
    const Borrower& attempt = borrow(first);
    const Borrower& retry = borrow(first, {}, attempt.visits);
    CHECK(attempt.endpoint == turn);
    CHECK(retry.endpoint == 1 - turn);
    CHECK(borrow(second, {}, retry.visits).endpoint == turn);
  }
}

TEST_CASE_FIXTURE(Pools,
                  "another upstream avoids the URL that a request has tried, and shares out the rest") {
  Balancer& first = balancer({"192.0.2.1", "192.0.2.2"});
  Balancer& second = balancer({"192.0.2.1", "192.0.2.3", "192.0.2.4"});
  const Visits tried = borrow(first).visits;
  std::set<std::size_t> chosen;
  for (int request = 0; request < 6; ++request) chosen.insert(borrow(second, {}, tried).endpoint);
  CHECK(chosen == std::set<std::size_t>{1, 2});
}

TEST_CASE_FIXTURE(Pools, "a URL that hangs takes no room from another") {
  upstream->roster().configure({.balance = Balance::round_robin}, false, loop.now());
  upstream->set_max_connections(1);
  Balancer& both = balancer({"192.0.2.1", "192.0.2.2"});
  for (int round = 0; round < 3; ++round) {
    CHECK((borrow(both).stream != nullptr) == (round == 0));
    finish(borrow(both));
  }
}

TEST_CASE_FIXTURE(Pools, "at the limit, requests take turns on the connections that there are") {
  upstream->set_max_connections(1);
  Balancer& one = balancer();
  Borrower& first = borrow(one);
  Borrower& second = borrow(one);
  Borrower& third = borrow(one);
  finish(first);
  CHECK_FALSE(third.stream);
  finish(second);
  finish(third);
  CHECK(lines.size() == 1);
}

TEST_CASE_FIXTURE(Pools, "running out of time in the queue is marked as the proxy's own doing") {
  upstream->set_max_connections(1);
  Balancer& one = balancer();
  borrow(one);
  const Borrower& queued = borrow(one);
  loop.advance(29s);
  CHECK(queued.lease);
  loop.advance(1s);
  CHECK(queued.failure.was_queued);
  CHECK_FALSE(queued.failure.sent);
}

TEST_CASE_FIXTURE(Pools,
                  "one pool's idle connection makes room for another, once the upstream has seen it go") {
  upstream->set_max_connections(1);
  Balancer& here = balancer();
  Balancer& there = balancer();
  finish(borrow(here));
  const Borrower& waiting = borrow(there);
  CHECK(lines[0].far.saw_shutdown);
  CHECK_FALSE(waiting.stream);
  SUBCASE("it closes") { answer_shutdowns(); }
  SUBCASE("it never does") { loop.advance(250ms); }
  CHECK(waiting.stream);
  CHECK(open_lines() == 1);
}

TEST_CASE_FIXTURE(Pools, "only as many connections are closed as are needed") {
  upstream->set_max_connections(3);
  std::vector<std::reference_wrapper<Balancer>> workers{balancer(), balancer(), balancer(), balancer()};
  for (int worker = 0; worker < 3; ++worker) finish(borrow(workers[worker].get()));
  const Borrower& waiting = borrow(workers[3].get());
  answer_shutdowns();
  CHECK(waiting.stream);
  CHECK(open_lines() == 3);
}

TEST_CASE_FIXTURE(Pools, "a busy pool keeps its connection for a moment, but starves no other") {
  upstream->set_max_connections(1);
  Balancer& busy = balancer();
  Balancer& other = balancer();
  Borrower* running = &borrow(busy);
  const Borrower& waiting = borrow(other);
  while (!waiting.stream) {
    loop.advance(30ms);
    Borrower& next = borrow(busy);
    finish(*std::exchange(running, &next));
    answer_shutdowns();
    REQUIRE(loop.elapsed() < 1s);
  }
  CHECK(loop.elapsed() == 120ms);
  CHECK(lines.size() == 2);
}

TEST_CASE_FIXTURE(Pools, "a new limit counts the connections that are already open") {
  Balancer& one = balancer();
  std::vector<Borrower*> running{&borrow(one), &borrow(one), &borrow(one)};
  upstream->set_max_connections(1);
  const Borrower& waiting = borrow(one);
  SUBCASE("they close until it holds") {
    for (Borrower* borrower : running) {
      CHECK_FALSE(waiting.stream);
      finish(*borrower);
      answer_shutdowns();
    }
    CHECK(open_lines() == 1);
  }
  SUBCASE("lifting it lets the queue go") {
    upstream->set_max_connections(std::nullopt);
    loop.settle();
  }
  CHECK(waiting.stream);
}

TEST_CASE_FIXTURE(Pools, "an HTTP/2 connection is shared, and winds down for a pool that has none") {
  upstream->set_max_connections(1);
  Balancer& here = balancer({"192.0.2.1"}, config::Http2::always);
  Balancer& there = balancer({"192.0.2.1"}, config::Http2::always);
  Borrower& first = borrow(here);
  Borrower& second = borrow(here);
  REQUIRE(second.stream);
  const Borrower& stranger = borrow(there);
  loop.advance(200ms);
  const Borrower& late = borrow(here);
  CHECK_FALSE(late.stream);
  SUBCASE("it empties") {
    drop(first);
    drop(second);
    CHECK(stranger.stream);
    CHECK(open_lines() == 1);
  }
  SUBCASE("a stream that never ends does not stop its own pool for good") {
    loop.advance(6s);
    CHECK(late.stream);
    CHECK(borrow(here).stream);
  }
}

TEST_CASE_FIXTURE(Pools,
                  "a long stream on an HTTP/2 connection that takes no more keeps no request waiting") {
  upstream->set_max_connections(1);
  Balancer& old = balancer({"192.0.2.1"}, config::Http2::always);
  Balancer& reloaded = balancer({"192.0.2.1"}, config::Http2::always);
  const Borrower& running = borrow(old);
  const Borrower* next = nullptr;
  SUBCASE("a reload has replaced its pool") {
    next = &borrow(reloaded);
    REQUIRE_FALSE(next->stream);
    pool(0).set_retired(true);
  }
  SUBCASE("the upstream has said GOAWAY") {
    next = &borrow(reloaded);
    lines[0].far.send(http2_goaway_after_first_stream);
  }
  loop.settle();
  CHECK(next->stream);
  CHECK(running.stream->read_head() == HeadStatus::pending);
  CHECK(open_lines() == 2);
}

TEST_CASE("a pool that loses its room to a newcomer has a spare connection closed for it") {
  ConnectionLimit limit(2);
  int holder_wakes = 0;
  ConnectionLimit::Member holder{[&] { ++holder_wakes; }};
  ConnectionLimit::Member waiter{[] {}};
  ConnectionLimit::Member newcomer{[] {}};
  for (auto* member : {&holder, &waiter, &newcomer}) limit.join(*member);
  const TimePoint now{1h};
  const auto idle = limit.take(holder, now);
  limit.review(waiter, now, false);
  REQUIRE_FALSE(limit.review(holder, never, true));
  holder_wakes = 0;
  const auto taken = limit.take(newcomer, now);
  CHECK(taken);
  CHECK(holder_wakes == 1);
  CHECK(limit.review(holder, never, true));
}

TEST_CASE_FIXTURE(Pools, "the time to connect covers an egress proxy's answer, and the timeout names it") {
  Borrower& borrower = borrow(proxied(false));
  CHECK((pool(0).names() == nullptr && open_lines("192.0.2.9") == 1));
  loop.advance(1'999ms);
  CHECK(borrower.lease);
  loop.advance(1ms);
  CHECK(borrower.failure.text() == "connection timeout: through the egress proxy 192.0.2.9:3128");
  CHECK((!borrower.failure.sent && open_lines() == 0));
}

TEST_CASE_FIXTURE(Pools, "HTTP/2 settings that come with the answer to CONNECT are not lost") {
  Balancer& one = proxied(false, config::Http2::always);
  Borrower& first = borrow(one);
  open_tunnel(std::string(http2_settings));
  CHECK((first.stream && borrow(one).stream && dials == 1));
}

TEST_CASE_FIXTURE(Pools, "tunnels and connections for forwarding are never taken for each other") {
  const std::string forwarded =
      "GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\nProxy-Authorization: Basic YTpi\r\n\r\n";
  Balancer& one = proxied(true);
  finish(borrow(one));
  Borrower& upgrade = borrow(one, {.connect_timeout = 2s, .http1_only = true});
  open_tunnel();
  finish(upgrade);
  finish(borrow(one));
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].far.received == forwarded + forwarded);
  CHECK(lines[1].far.received == "GET / HTTP/1.1\r\nHost: app\r\n\r\n");
}

TEST_CASE_FIXTURE(Pools, "a connection to tinyproxy, which closes it unannounced, is not used again") {
  finish(borrow(proxied(true)), "Via: 1.1 cdn, 1.1 egress (tinyproxy/1.11.1)\r\n");
  CHECK((dials == 1 && open_lines() == 0));
}

TEST_CASE("whatever the traffic, the limit holds and every request gets its turn") {
  Random random(12);
  for (int round = 0; round < 40; ++round) {
    CAPTURE(round);
    Pools pools;
    const long limit = 1 + static_cast<long>(random.below(4));
    pools.upstream->set_max_connections(limit);
    std::vector<std::reference_wrapper<Balancer>> workers{
        pools.balancer(), pools.balancer({"192.0.2.1", "192.0.2.2"}), pools.balancer()};
    std::vector<Borrower*> live;
    for (int step = 0; step < 100 || !live.empty(); ++step) {
      REQUIRE(step < 2'000);
      if (step < 100 && random.below(2) == 0)
        live.push_back(&pools.borrow(workers[random.below(3)].get(), {.fresh = random.below(8) == 0}));
      std::erase_if(live, [&](Borrower* borrower) {
        const bool leaves = step < 100 && random.below(30) == 0;
        if (!leaves && (!borrower->stream || random.below(3) != 0)) return false;
        leaves ? pools.drop(*borrower) : pools.finish(*borrower);
        return true;
      });
      // No time passes near the end, so a lost wake cannot be made good by an alarm.
      if (step < 50) pools.loop.advance(random.between(0ms, 40ms));
      pools.answer_shutdowns();
      for (const char* ip : {"192.0.2.1", "192.0.2.2"}) REQUIRE(pools.open_lines(ip) <= limit);
    }
  }
}

}  // namespace retry_proxy::testing
