#include <thread>

#include "tests/proxy/pools.hpp"

namespace retry_proxy::testing {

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

}  // namespace retry_proxy::testing
