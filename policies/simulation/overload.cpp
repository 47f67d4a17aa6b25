#include "policies/simulation/overload.hpp"

namespace retry_proxy::simulation {
namespace {

class SteadyPool final : public WorkerPool {
 public:
  explicit SteadyPool(const Overload& overload) : overload_(overload) {}

 private:
  std::size_t workers(TimePoint /*now*/) const override { return overload_.workers; }
  Response work(const Call& call, TimePoint start) override {
    const Duration spread = overload_.service_time / 5;
    return {start + call.luck.between(overload_.service_time - spread, overload_.service_time + spread)};
  }

  const Overload& overload_;
};

}  // namespace

Response WorkerPool::on_send(const Call& call, TimePoint now) {
  TimePoint start = std::max(now, last_start_);
  for (; !busy_until_.empty() && (busy_until_.top() <= start || busy_until_.size() >= workers(start));
       busy_until_.pop())
    start = std::max(start, busy_until_.top());
  last_start_ = start;
  Response response = work(call, start);
  busy_until_.push(response.at);
  return response;
}

Score play(const Overload& overload, const Contender& contender, const Progress& progress) {
  SteadyPool pool(overload);
  const auto requests_for_each_worker =
      static_cast<double>(overload.requests) / static_cast<double>(overload.workers);
  const Traffic traffic{
      .requests = overload.requests,
      .seed = overload.seed,
      .arrivals = std::chrono::ceil<Duration>(overload.service_time * requests_for_each_worker / 2),
      .is_irregular = true,
      .patience = overload.patience,
      .horizon = longest_duration,
      .allowance = overload.allowance};
  return play(traffic, pool, contender, progress);
}

std::vector<Contender> overload_contenders(const Overload& overload) {
  return {{.name = "no_limit"},
          {.name = "stated_limit", .concurrency = ConcurrencySettings{overload.workers}},
          {.name = "auto_limit", .concurrency = ConcurrencySettings{}}};
}

}  // namespace retry_proxy::simulation
