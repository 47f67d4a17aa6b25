#include <doctest/doctest.h>

#include <atomic>
#include <list>
#include <semaphore>
#include <thread>

#include "proxy/net/name_cache.hpp"
#include "tests/support/fake_loop.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

// A resolver that answers when the test says so, and views of one name as those of workers and reloads are.
class Names {
 public:
  struct View {
    View(FakeLoop& loop, std::shared_ptr<Name> name, std::uint16_t port)
        : task(loop, [] {}),
          cache(loop, std::move(name), port, [this](const Lookup& lookup) { last = lookup; }) {}

    bool is_current() { return cache.is_current_or_wait(place, task.now()); }
    std::string address() const {
      return last.addresses.empty() ? last.error : last.addresses[0].to_string();
    }

    Lookup last;
    Chore task;
    WaitList::Place place{task};
    NameCache cache;
  };

  View& view(std::uint16_t port = 80) { return views.emplace_back(loop, book_.find("app.test"), port); }

  // Ends the lookup that is under way, and waits until the views that asked have heard.
  void answer(Lookup lookup, int askers = 1) {
    resolver_->next = std::move(lookup);
    const int heard = loop.posts_run() + askers;
    resolver_->may_answer.release();
    while (loop.posts_run() < heard) {
      std::this_thread::yield();
      loop.settle();
    }
  }

  // Has a request come every millisecond for that long, and returns how many lookups they caused.
  int lookups_in(Duration time, View& one, const Lookup& lookup, bool connects_fail) {
    const int before = resolver_->lookups;
    for (Duration passed{0}; passed < time; passed += 1ms) {
      if (!one.is_current()) answer(lookup);
      if (connects_fail) one.cache.expire();
      loop.advance(1ms);
    }
    return resolver_->lookups - before;
  }

  int lookups() const { return resolver_->lookups; }

  FakeLoop loop;
  std::list<View> views;
  const Lookup here = look_up("192.0.2.1", 0);
  const Lookup there = look_up("192.0.2.2", 0);
  const Lookup down{.error = "down"};
  const Lookup unknown{.error = "unknown", .name_unknown = true};

 private:
  struct Resolver {
    std::counting_semaphore<> may_answer{0};
    Lookup next;
    std::atomic<int> lookups{0};
  };

  std::shared_ptr<Resolver> resolver_ = std::make_shared<Resolver>();
  NameBook book_{[resolver = resolver_](const std::string&) {
    resolver->may_answer.acquire();
    ++resolver->lookups;
    return resolver->next;
  }};
};

TEST_CASE_FIXTURE(
    Names, "a name is looked up once for all who wait, kept 5 s, and a slow refresh is not waited for") {
  View& one = view();
  View& other = view(81);
  CHECK_FALSE(one.is_current());
  CHECK_FALSE(one.is_current());
  CHECK_FALSE(other.is_current());
  answer(here, 2);
  CHECK((one.address() == "192.0.2.1:80" && other.address() == "192.0.2.1:81"));
  loop.advance(4'999ms);
  CHECK(one.is_current());
  CHECK(view().is_current());
  CHECK(lookups() == 1);
  loop.advance(1ms);
  CHECK_FALSE(one.is_current());
  loop.advance(250ms);
  CHECK(one.is_current());
  answer(there);
  CHECK(other.is_current());
  CHECK((other.address() == "192.0.2.2:81" && lookups() == 2));
}

TEST_CASE_FIXTURE(Names, "the last known addresses serve every worker and outlive a reload") {
  View& idle_worker = view();
  REQUIRE_FALSE(view().is_current());
  answer(here);
  loop.advance(1h);
  View& reloaded = view(81);
  CHECK(reloaded.address() == "192.0.2.1:81");
  CHECK_FALSE(idle_worker.is_current());
  loop.advance(250ms);
  CHECK(idle_worker.is_current());
  SUBCASE("while the resolver is down, which is then not waited for") {
    answer(down);
    loop.advance(1s);
    CHECK(idle_worker.is_current());
    answer(down);
    CHECK(idle_worker.address() == "192.0.2.1:80");
  }
  SUBCASE("but not the name itself") {
    answer(unknown);
    CHECK(idle_worker.address() == "unknown");
    CHECK(view().last.addresses.empty());
  }
}

TEST_CASE_FIXTURE(Names,
                  "during a slow lookup, a worker falls back on the newest addresses that any has seen") {
  View& idle_worker = view();
  View& busy_worker = view();
  REQUIRE_FALSE(idle_worker.is_current());
  answer(here);
  loop.advance(1min);
  REQUIRE_FALSE(busy_worker.is_current());
  answer(there);
  loop.advance(1min);
  REQUIRE_FALSE(idle_worker.is_current());
  CHECK(idle_worker.address() == "192.0.2.2:80");
  answer(there);
}

TEST_CASE_FIXTURE(Names, "failures cause five lookups at once, and then one a second") {
  View& one = view();
  SUBCASE("the name is unknown") { CHECK(lookups_in(3'500ms, one, unknown, true) == 8); }
  SUBCASE("the resolver is down") { CHECK(lookups_in(3'500ms, one, down, false) == 8); }
  SUBCASE("the addresses refuse") { CHECK(lookups_in(3'500ms, one, here, true) == 8); }
  one.cache.expire();
  CHECK(lookups_in(1s, one, there, false) == 1);
  CHECK(one.address() == "192.0.2.2:80");
}

}  // namespace
}  // namespace retry_proxy::testing
