#include "policies/random.hpp"
#include "tests/proxy/pools.hpp"

namespace retry_proxy::testing {

constexpr std::string_view http2_goaway_after_first_stream{"\0\0\10\7\0\0\0\0\0\0\0\0\1\0\0\0\0", 17};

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
