#include "policies/simulation/restart.hpp"

#include "policies/simulation/world.hpp"

namespace retry_proxy::simulation {
namespace {

class RestartingService final : public Service {
 public:
  explicit RestartingService(const Restart& restart) : restart_(restart) {}

  Response on_send(const Call& call, TimePoint now) override {
    Response refusal{.at = now + restart_.refusal_time, .status = 503, .is_refusal = true};
    const bool is_up = now < TimePoint{restart_.uptime} || now >= TimePoint{restart_.recovery()};
    if (!is_up || busy_ >= restart_.capacity) return refusal;
    const bool fails = call.luck.fraction() < restart_.failure_rate;
    if (fails && restart_.fails_fast) return refusal;
    ++busy_;
    const Duration spread = restart_.is_irregular ? restart_.service_time / 2 : Duration{0};
    return {now + call.luck.between(restart_.service_time - spread, restart_.service_time + spread),
            fails ? 503 : 200};
  }
  void on_work_done(TimePoint /*now*/) override { --busy_; }

 private:
  const Restart& restart_;
  int busy_ = 0;
};

}  // namespace

Score play(const Restart& restart, const Contender& contender, const Progress& progress) {
  RestartingService service(restart);
  const Traffic traffic{.requests = restart.requests,
                        .seed = restart.seed,
                        .arrivals = restart.arrivals,
                        .is_irregular = restart.is_irregular,
                        .horizon = restart.horizon,
                        .recovery = restart.recovery(),
                        .allowance = restart.allowance};
  return play(traffic, service, contender, progress);
}

}  // namespace retry_proxy::simulation
