#include "policies/random.hpp"
#include "tests/proxy/pools.hpp"

namespace retry_proxy::testing {
namespace {

struct FewDescriptors : Pools {
  FewDescriptors() : Pools(64) { descriptors.clients() = 32; }

  std::vector<Borrower*> fill(Balancer& pool) {
    std::vector<Borrower*> running;
    while (running.empty() || running.back()->stream) running.push_back(&borrow(pool));
    waiting = running.back();
    running.pop_back();
    return running;
  }

  Balancer& busy = balancer();
  Balancer& bystander = balancer({"192.0.2.2"});
  Borrower* waiting = nullptr;
};

TEST_CASE_FIXTURE(FewDescriptors,
                  "with no descriptor to spare, a request waits and is not held against the upstream") {
  const auto running = fill(busy);
  CHECK(running.size() == 32);
  SUBCASE("a connection falls idle") {
    finish(*running[0]);
    CHECK((waiting->stream && lines.size() == 32));
  }
  SUBCASE("one closes") {
    drop(*running[0]);
    CHECK(waiting->stream);
  }
  SUBCASE("a client leaves") {
    --descriptors.clients();
    loop.advance(1s);
    CHECK(waiting->stream);
  }
  SUBCASE("none does") {
    loop.advance(30s);
    CHECK(waiting->failure.text() == "connection timeout: the proxy's file descriptors are all in use");
    CHECK((waiting->failure.was_queued && !waiting->failure.sent));
  }
}

TEST_CASE_FIXTURE(FewDescriptors,
                  "an upstream that hangs with all it can get shuts out no other, and no client") {
  descriptors.clients() = 1;
  CHECK(fill(busy).size() == 48);
  CHECK(fill(bystander).size() == 8);
  CHECK(fill(balancer({"192.0.2.3"})).size() == 8);
  CHECK(fill(balancer({"192.0.2.4"})).empty());
  while (descriptors.has_room_for_client()) ++descriptors.clients();
  CHECK(descriptors.clients() == 8);
}

TEST_CASE_FIXTURE(FewDescriptors, "idle connections give way to another upstream, and to clients") {
  descriptors.clients() = 0;
  const auto running = fill(busy);
  drop(*waiting);
  for (Borrower* each : running) finish(*each);
  SUBCASE("upstream") {
    for (int i = 0; i < 20; ++i) {
      const Borrower& borrower = borrow(bystander);
      answer_shutdowns();
      CHECK(borrower.stream);
    }
    CHECK(open_lines() == 48);
  }
  SUBCASE("clients") {
    while (descriptors.has_room_for_client()) ++descriptors.clients();
    CHECK(descriptors.clients() == 24);
    loop.settle();
    answer_shutdowns();
    while (descriptors.has_room_for_client()) ++descriptors.clients();
    CHECK((descriptors.clients() == 32 && open_lines() == 40));
  }
}

TEST_CASE("clients cannot be set to take the descriptors that their requests need") {
  DescriptorBudget descriptors(160);
  CHECK(descriptors.most_clients() == 80);
  descriptors.limit_clients(100);
  CHECK(descriptors.most_clients() == 100);
  descriptors.limit_clients(10'000);
  CHECK(descriptors.most_clients() == 150);
}

TEST_CASE_FIXTURE(Pools, "a dial that finds no descriptor is tried again within the time to connect") {
  Balancer& one = balancer();
  has_descriptors = false;
  const Borrower& borrower = borrow(one);
  loop.advance(1'900ms);
  SUBCASE("one comes") {
    has_descriptors = true;
    loop.advance(20ms);
    CHECK(borrower.stream);
  }
  SUBCASE("none does") {
    loop.advance(100ms);
    CHECK(borrower.failure.fault == Fault::out_of_resources);
  }
}

TEST_CASE("whatever the traffic, the budget and max_connections both hold and every request gets its turn") {
  Random random(27);
  for (int round = 0; round < 40; ++round) {
    CAPTURE(round);
    const long room = 1 + static_cast<long>(random.below(6));
    const long limit = 1 + static_cast<long>(random.below(16));
    Pools pools(16);
    pools.descriptors.clients() = 16 - room;
    pools.upstream->set_max_connections(limit);
    std::vector<std::reference_wrapper<Balancer>> workers{pools.balancer(), pools.balancer({"192.0.2.2"}),
                                                          pools.balancer()};
    std::vector<Borrower*> live;
    for (int step = 0; step < 100 || !live.empty(); ++step) {
      REQUIRE(step < 2'000);
      if (step < 100 && random.below(4) != 0) live.push_back(&pools.borrow(workers[random.below(3)].get()));
      std::erase_if(live, [&](Borrower* borrower) {
        const bool leaves = step < 100 && random.below(30) == 0;
        if (!leaves && (!borrower->stream || random.below(20) != 0)) return false;
        leaves ? pools.drop(*borrower) : pools.finish(*borrower);
        return true;
      });
      // No time passes near the end, so a lost wake cannot be made good by an alarm.
      if (step < 50) pools.loop.advance(random.between(0ms, 40ms));
      pools.answer_shutdowns();
      REQUIRE(pools.open_lines("192.0.2.1") <= limit);
      REQUIRE(pools.open_lines() <= room + static_cast<long>(DescriptorBudget::least_grace));
    }
  }
}

}  // namespace
}  // namespace retry_proxy::testing
