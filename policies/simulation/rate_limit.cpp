#include "policies/simulation/rate_limit.hpp"

#include <cmath>
#include <queue>

namespace retry_proxy::simulation {
namespace {

Duration rounded_up_to_seconds(Seconds time) {
  return std::chrono::ceil<std::chrono::seconds>(time - std::chrono::microseconds(1));
}

Duration work_time(const RateLimit& scenario, Random& luck) {
  return luck.between(scenario.reply_time * 4 / 5, scenario.reply_time * 6 / 5);
}

class Provider final : public Service {
 public:
  explicit Provider(const RateLimit& scenario)
      : scenario_(scenario),
        chance_(scenario.seed + 2),
        phase_(scenario.period * chance_.fraction()),
        limiter_(scenario.limiter, scenario.limit, scenario.period, phase_) {
    plan_other();
  }

  Response on_send(const Call& call, TimePoint now) override {
    const Duration way = scenario_.round_trip / 2;
    arrived_ = std::max(arrived_, later(now, Seconds(way) * (0.8 + 0.4 * chance_.fraction())));
    for (; next_other_ <= arrived_; plan_other()) try_to_take(cost(chance_), next_other_);
    const bool is_stray = scenario_.stray_share > 0 && chance_.fraction() < scenario_.stray_share;
    const Seconds wait = is_stray ? Seconds{1} : try_to_take(cost(call.luck), arrived_);
    const bool is_refusal = wait > Seconds{0};
    const Duration work = work_time(scenario_, call.luck);
    Response response{arrived_ + way + (is_refusal ? Duration{0} : work), is_refusal ? 429 : 200};
    response.is_refusal = is_refusal;
    if (is_refusal && scenario_.telling != Telling::nothing) {
      response.hint = scenario_.telling == Telling::exact
                          ? std::chrono::ceil<Duration>(wait)
                          : std::max(rounded_up_to_seconds(wait), Duration{1'000});
    }
    if (scenario_.telling > Telling::retry_after) response.quotas = {report(response.at)};
    refusals += is_refusal ? 1 : 0;
    return response;
  }
  void on_visit_end(const Visit& visit) override { ended = visit.ended; }

  double refusals = 0;
  TimePoint ended;

 private:
  double cost(Random& luck) const {
    return scenario_.mean_tokens ? std::round(*scenario_.mean_tokens * (0.5 + luck.fraction())) : 1;
  }

  Seconds try_to_take(double cost, TimePoint now) {
    const Seconds wait = limiter_.wait_for(cost, now);
    if (wait == Seconds{0}) limiter_.take(cost, now);
    return wait;
  }

  void plan_other() {
    const double each_period = scenario_.others_share * scenario_.limit / scenario_.mean_tokens.value_or(1);
    next_other_ = each_period > 0
                      ? later(next_other_, scenario_.period / each_period * (0.5 + chance_.fraction()))
                      : never;
  }

  QuotaReport report(TimePoint answered) {
    const auto [remaining, reset] = limiter_.state(arrived_);
    QuotaReport told{.name = scenario_.mean_tokens ? "tokens" : "requests",
                     .counts_requests = !scenario_.mean_tokens,
                     .limit = scenario_.limit,
                     .remaining = std::max(std::floor(remaining + 1e-6), 0.0),
                     .reset = rounded_up_to_seconds(reset),
                     .reset_error = Duration{1'000}};
    if (scenario_.telling == Telling::with_policy) told.window = scenario_.period;
    if (scenario_.telling == Telling::epoch) {
      const Seconds on_its_clock = arrived_.time_since_epoch() + phase_ + reset;
      told.reset = std::chrono::round<Duration>(rounded_up_to_seconds(on_its_clock) - phase_ -
                                                answered.time_since_epoch());
      told.is_reset_dated = true;
    }
    if (scenario_.telling == Telling::exact) {
      told.reset = std::chrono::ceil<Duration>(reset);
      told.reset_error = Duration{2};
      told.is_usually_bucket = true;
    }
    return told;
  }

  const RateLimit& scenario_;
  Random chance_;
  Seconds phase_;  // of the provider's clock
  Limiter limiter_;
  TimePoint arrived_;
  TimePoint next_other_;
};

}  // namespace

QuotaScore play(const RateLimit& scenario, const Contender& contender, const Progress& progress) {
  Provider provider(scenario);
  const Traffic traffic{.requests = scenario.requests,
                        .seed = scenario.seed,
                        .clients = scenario.clients,
                        .horizon = longest_duration,
                        .deployment = scenario.deployment,
                        .allowance = scenario.allowance};
  Score score = play(traffic, provider, contender, progress);
  return {std::move(score), provider.refusals / static_cast<double>(scenario.requests),
          provider.ended.time_since_epoch()};
}

Seconds ideal_time(const RateLimit& scenario) {
  const double cost = scenario.mean_tokens.value_or(1) / (1 - scenario.others_share);
  Limiter limiter(scenario.limiter, std::max(scenario.limit, cost),
                  scenario.period * std::max(cost / scenario.limit, 1.0));
  std::priority_queue<TimePoint, std::vector<TimePoint>, std::greater<>> free_at;
  Random luck(scenario.seed);
  TimePoint now;
  TimePoint last;
  for (std::uint64_t sent = 0; sent < scenario.requests; ++sent) {
    if (free_at.size() == scenario.clients) {
      now = std::max(now, free_at.top());
      free_at.pop();
    }
    while (limiter.wait_for(cost, now) > Seconds{0})
      now += std::chrono::ceil<Elapsed>(limiter.wait_for(cost, now));
    limiter.take(cost, now);
    const TimePoint answered = now + scenario.round_trip + work_time(scenario, luck);
    free_at.push(answered);
    last = std::max(last, answered);
  }
  return last.time_since_epoch();
}

std::vector<Contender> rate_limit_contenders(const RateLimit& scenario) {
  const Rate rate{scenario.limit, scenario.period};
  return {{.name = "no_limit"},
          {.name = "hold", .circuit_breaker = holding_circuit_defaults},
          {.name = "stated_rate", .rate_limit = RateLimitSettings{rate}},
          {.name = "auto_rate", .rate_limit = RateLimitSettings{}}};
}

}  // namespace retry_proxy::simulation
