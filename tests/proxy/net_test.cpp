#include <doctest/doctest.h>

#include "policies/random.hpp"
#include "proxy/net/byte_queue.hpp"
#include "tests/support/fake_loop.hpp"

namespace retry_proxy::testing {

using namespace std::chrono_literals;

TEST_CASE("a task runs once for many wakes, at its earliest deadline, and never after it is destroyed") {
  FakeLoop loop;
  int runs = 0;
  std::optional<Chore> task(std::in_place, loop, [&] { ++runs; });
  task->wake_later();
  task->wake();
  task->wake();
  for (const Duration wait : {2s, 1s, 3s}) task->reached_or_wake_at(loop.now() + wait);
  loop.advance(999ms);
  CHECK(runs == 1);
  loop.advance(1ms);
  CHECK(runs == 2);
  task->reached_or_wake_at(loop.now() + 1s);
  task->wake();
  task.reset();
  loop.advance(1min);
  CHECK(runs == 2);
}

TEST_CASE("a byte queue keeps its bytes through growing and shrinking") {
  Random random(3);
  ByteQueue queue;
  std::string model;
  for (int step = 0; step < 2'000; ++step) {
    const std::size_t size = random.below(std::uint64_t{1} << random.below(18));
    if (random.below(2) == 0) {
      const std::string bytes(size, static_cast<char>(step));
      queue.append(bytes);
      model += bytes;
    } else {
      model.erase(0, queue.take(2 * size).size());
    }
    if (random.below(4) == 0) queue.shrink();
    const bool agrees = queue.view() == model;
    REQUIRE(agrees);
  }
}

}  // namespace retry_proxy::testing
