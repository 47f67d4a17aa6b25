#include "proxy/cli/demo/story.hpp"

#include <fmt/core.h>

#include "proxy/telemetry/log.hpp"

namespace retry_proxy::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration beat_length = 100ms;
constexpr std::chrono::seconds round_length = 40s;
constexpr std::chrono::seconds sickness = 8s;
constexpr std::chrono::seconds restart = 4s;
constexpr int batch = 50;

// This shares the access log's queue, so a stalled terminal cannot hold the services up.
void say(const std::string& line) { log::access("demo: " + line, config::LogFormat::text); }

}  // namespace

DemoStory::DemoStory(EventLoop& loop, DemoCast& cast, const config::Address& proxy)
    : Task(loop), cast_(cast), traffic_(loop, proxy) {
  wake_at(loop.exact_now());
}

void DemoStory::run() {
  if (!reached_or_wake_at(next_beat_)) return;
  // Beats that a busy or sleeping machine has missed are not made up for.
  next_beat_ = now() + beat_length;
  wake_at(next_beat_);
  send_traffic();
  play_cues();
  if (++beat_ * beat_length == round_length) end_round();
}

void DemoStory::send_traffic() {
  traffic_.get(fmt::format("/shop/items/{}", beat_ + 1), shop_);
  if (beat_ % 2 == 0) traffic_.get(fmt::format("/orders/{}", 1'000 * round_ + beat_ / 2), orders_);
  if (beat_ % 10 == 0) traffic_.get("/api/search", api_);
}

void DemoStory::play_cues() {
  const Duration time = beat_ * beat_length;
  if (time == 2s) {
    cast_.replicas[1].go_down_until(now() + sickness);
    tell(fmt::format(
        "one of shop's three replicas fails for {} s. Its requests are retried, and it is ejected.",
        sickness.count()));
  } else if (time == 9s) {
    for (int i = 1; i <= batch; ++i) traffic_.get(fmt::format("/api/reports/{}", i), api_);
    tell(fmt::format("{} requests come at once for api, which allows {} in {} s. They wait their turns.",
                     batch, LimitedService::quota, LimitedService::window.count()));
  } else if (time == 12s) {
    cast_.orders.go_down_until(now() + restart);
    tell(fmt::format("orders restarts, and is down for {} s. Its requests are held.", restart.count()));
  } else if (time == 20s) {
    tell(fmt::format("orders: {} requests waited for the restart, and {} were lost.", orders_.waited,
                     orders_.lost));
    tell(fmt::format("shop: retries saved {} requests, and {} were lost.", shop_.retried, shop_.lost));
  } else if (time == 25s) {
    tell(fmt::format("api: {} requests waited for the quota, it refused {}, and {} were lost.", api_.waited,
                     cast_.api.refusals(), api_.lost));
    tell(fmt::format("all this recurs every {} s, on the status page and in one line here.",
                     round_length.count()));
    log::configure({.level = config::LogLevel::error});
  }
}

void DemoStory::end_round() {
  say(fmt::format(
      "round {} is over: {} requests were served, {} of them after a wait or a retry, and {} lost.", round_,
      shop_.served + orders_.served + api_.served, shop_.waited + orders_.waited + api_.waited,
      shop_.lost + orders_.lost + api_.lost));
  shop_ = orders_ = api_ = {};
  beat_ = 0;
  ++round_;
}

void DemoStory::tell(const std::string& news) const {
  if (round_ == 1) say(news);
}

}  // namespace retry_proxy::cli
