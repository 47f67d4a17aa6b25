#pragma once

#include <queue>

#include "policies/simulation/world.hpp"

namespace retry_proxy::simulation {

// An upstream with a fixed number of workers and a queue before them, which it serves in order. Like most, it
// does not notice that a caller has left.
class WorkerPool : public Service {
 public:
  Response on_send(const Call& call, TimePoint now) override;

 protected:
  virtual std::size_t workers(TimePoint now) const = 0;
  // When and how a worker that starts on the call then is done with it.
  virtual Response work(const Call& call, TimePoint start) = 0;

 private:
  std::priority_queue<TimePoint, std::vector<TimePoint>, std::greater<>> busy_until_;
  TimePoint last_start_;
};

// Such an upstream is offered twice what it can serve, by clients that do not wait for long.
struct Overload {
  std::uint64_t requests = 1'000;
  std::uint32_t seed = 60;
  std::size_t workers = 4;
  Duration service_time{100};
  Duration patience{2'000};
  Allowance allowance;
};

inline constexpr Overload twice_the_capacity;

Score play(const Overload& overload, const Contender& contender, const Progress& progress = {});

// The default policy with no limit, with one of the upstream's workers, and with `auto`.
std::vector<Contender> overload_contenders(const Overload& overload);

}  // namespace retry_proxy::simulation
