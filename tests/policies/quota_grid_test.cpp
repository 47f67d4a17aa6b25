#include <fmt/core.h>

#include <algorithm>

#include "policies/simulation/rate_limit.hpp"
#include "tests/policies/support.hpp"

// Plays the pacer over a grid of limiters, headers, rates, reply times and other programs. Each test bounds
// the worst cell and the share of cells that miss the target, and prints both.
namespace retry_proxy::test {
namespace {

using simulation::LimiterKind;
using simulation::RateLimit;
using simulation::Telling;

struct Shape {
  std::vector<Telling> tellings;
  std::vector<double> rates{1, 5, 20, 100, 1'000};
  std::vector<Duration> replies{10ms, 300ms, 10s};
  double others_share = 0;
  Duration period = 1s;
};

std::vector<RateLimit> cells_of(const Shape& shape) {
  std::vector<RateLimit> cells;
  for (const Telling telling : shape.tellings)
    for (const int limiter : {0, 1, 2, 3})
      for (const double rate : shape.rates)
        for (const Duration reply : shape.replies) {
          const double limit = rate * Seconds(shape.period).count();
          if (shape.others_share > 0 && limit < 5) continue;
          // The largest cells take most of the time, so they have one reply time fewer.
          if (rate == 1'000 && reply == 300ms) continue;
          // There are enough clients to use the whole quota, and work for fifteen windows or so.
          cells.push_back({.requests = static_cast<std::uint64_t>(std::max(15 * limit, 300.0)),
                           .seed = static_cast<std::uint32_t>(cells.size()),
                           .clients = static_cast<std::size_t>(
                               std::max(rate * (1.5 * Seconds(reply).count() + 0.05), 30.0)),
                           .limiter = static_cast<LimiterKind>(limiter),
                           .limit = limit,
                           .period = shape.period,
                           .telling = telling,
                           .reply_time = reply,
                           .others_share = shape.others_share});
        }
  return cells;
}

struct Bounds {
  double refused = 0;
  double time = 1;
};

enum class Pacing : std::uint8_t { stated, automatic, off };

struct Played {
  double on_target = 0;
  Bounds worst{0, 0};
  std::uint64_t lost = 0;
};

Played play_cells(const std::string& name, const std::vector<RateLimit>& cells, Pacing pacing,
                  Bounds target) {
  Played played;
  int met = 0;
  for (const RateLimit& cell : cells) {
    simulation::Contender contender{.retry = {.backoff = {.max_delay = 60s}}};
    if (pacing != Pacing::off) contender.rate_limit = {.max_wait = 10min, .max_queued = 100'000};
    if (pacing == Pacing::stated) contender.rate_limit->rate = Rate{cell.limit, cell.period};
    const auto [score, refused, took] = play(cell, contender);
    const double time = took / ideal_time(cell);
    met += refused <= target.refused && time <= target.time && score.losses() == 0 ? 1 : 0;
    played.worst = {std::max(played.worst.refused, refused), std::max(played.worst.time, time)};
    played.lost += score.losses();
  }
  played.on_target = met / static_cast<double>(cells.size());
  MESSAGE(fmt::format("{}: {} of {} cells within {:.0f}% and {}x; worst {:.1f}%, {:.2f}x; {} lost", name, met,
                      cells.size(), 100 * target.refused, target.time, 100 * played.worst.refused,
                      played.worst.time, played.lost));
  return played;
}

void check_cells(const std::string& name, const std::vector<RateLimit>& cells, Pacing pacing, Bounds target,
                 double on_target, Bounds worst, std::uint64_t most_lost = 0) {
  const Played played = play_cells(name, cells, pacing, target);
  CHECK(played.on_target >= on_target);
  CHECK(played.worst.refused <= worst.refused);
  CHECK(played.worst.time <= worst.time);
  CHECK(played.lost <= most_lost);
}

std::vector<RateLimit> deployed(const std::vector<RateLimit>& cells, bool loses_store) {
  const std::array<simulation::Deployment, 4> fleets{{{4, 4}, {4, 1}, {16, 16}, {16, 1}}};
  std::vector<RateLimit> all;
  all.reserve(cells.size() * fleets.size());
  for (const RateLimit& cell : cells) {
    const auto half_way = std::chrono::ceil<Duration>((ideal_time(cell) - cell.reply_time) / 2);
    for (const simulation::Deployment& fleet : fleets) {
      all.emplace_back(cell).deployment = fleet;
      if (loses_store) all.back().deployment.store_lasts = half_way;
    }
  }
  return all;
}

const std::vector all_headers{Telling::whole_seconds, Telling::with_policy, Telling::epoch, Telling::exact};
const std::vector no_headers{Telling::nothing, Telling::retry_after};
const std::vector either{Telling::nothing, Telling::whole_seconds};
constexpr Bounds stated_target{0.01, 1.1};
constexpr Bounds headers_target{0.05, 1.15};
constexpr Bounds refusals_target{0.1, 1.3};

TEST_CASE("without pacing, the same clients are refused and lose calls") {
  const Played played = play_cells("no pacing", cells_of({either, {1, 20}}), Pacing::off, refusals_target);
  CHECK(played.on_target == 0);
}

TEST_CASE("one proxy stays inside a quota") {
  check_cells("stated", cells_of({either}), Pacing::stated, stated_target, 1, stated_target);
  check_cells("headers", cells_of({all_headers}), Pacing::automatic, headers_target, 0.95, {0.08, 1.15});
  check_cells("refusals", cells_of({no_headers}), Pacing::automatic, refusals_target, 0.95, {0.1, 1.6});
}

TEST_CASE("one proxy leaves another program its part") {
  check_cells("stated, others", cells_of({.tellings = either, .others_share = 0.25}), Pacing::stated,
              refusals_target, 0.9, {0.15, 1.4});
  check_cells("headers, others", cells_of({.tellings = all_headers, .others_share = 0.25}), Pacing::automatic,
              headers_target, 0.8, {0.1, 1.4}, 2);
  check_cells("refusals, others", cells_of({.tellings = no_headers, .others_share = 0.25}), Pacing::automatic,
              refusals_target, 0.95, {0.1, 1.6});
}

TEST_CASE("one proxy stays inside a quota that is counted by the minute, or in tokens") {
  check_cells("a minute, headers", cells_of({all_headers, {1, 5}, {10ms, 10s}, 0, 60s}), Pacing::automatic,
              headers_target, 1, headers_target);
  check_cells("a minute, refusals", cells_of({no_headers, {1, 5}, {10ms, 10s}, 0, 60s}), Pacing::automatic,
              refusals_target, 1, refusals_target);
  std::vector<RateLimit> cells = cells_of({{Telling::epoch, Telling::exact}, {1, 5}, {10ms, 10s}, 0, 60s});
  for (RateLimit& cell : cells) cell.limit *= cell.mean_tokens.emplace(500);
  check_cells("a minute, tokens", cells, Pacing::automatic, headers_target, 0.9, {0.05, 1.2});
}

TEST_CASE("a queue that fits in the default max_wait is not turned away on a first report") {
  for (RateLimit cell : cells_of({{Telling::exact}, {20, 100}, {1s, 10s}})) {
    cell.clients = static_cast<std::size_t>(15 * cell.limit);
    cell.requests = 2 * cell.clients;
    for (const std::size_t proxies : {1, 4}) {
      cell.deployment = {proxies, proxies};
      CHECK(play(cell, {.rate_limit = RateLimitSettings{Rate{cell.limit, cell.period}}}).score.losses() == 0);
    }
  }
}

TEST_CASE("stray refusals from a provider with no limit cost little time") {
  double worst = 0;
  for (const double share : {0.01, 0.03})
    for (const std::size_t clients : {1, 10, 200})
      for (const Duration reply : {100ms, 1'000ms}) {
        const RateLimit cell{.requests = 200 * clients,
                             .clients = clients,
                             .limit = 1e9,
                             .telling = Telling::nothing,
                             .reply_time = reply,
                             .stray_share = share};
        worst = std::max(worst, play(cell, {.rate_limit = RateLimitSettings{}}).took / play(cell, {}).took);
      }
  MESSAGE(fmt::format("strays: at worst {:.2f}x the time with no pacing", worst));
  CHECK(worst <= 1.15);
}

TEST_CASE("a fleet stays inside a quota, with its store and without") {
  const auto cells = [](Telling telling, std::vector<double> rates) {
    return cells_of({{telling}, std::move(rates), {10ms, 10s}});
  };
  const auto stated = cells(Telling::nothing, {1, 20, 100});
  const auto reported = cells(Telling::whole_seconds, {20, 100});
  check_cells("fleet, stated", deployed(stated, false), Pacing::stated, {0.03, 1.2}, 1, {0.03, 1.2});
  check_cells("fleet, stated, headers", deployed(cells(Telling::exact, {20, 100}), false), Pacing::stated,
              {0.03, 1.2}, 1, {0.03, 1.2});
  check_cells("fleet, headers", deployed(reported, false), Pacing::automatic, {0.05, 1.2}, 0.9, {0.06, 1.2});
  check_cells("fleet, refusals", deployed(cells(Telling::retry_after, {20, 100}), false), Pacing::automatic,
              refusals_target, 0.9, {0.12, 1.5});
  check_cells("fleet, headers, 1 a second", deployed(cells(Telling::whole_seconds, {1}), false),
              Pacing::automatic, {0.05, 1.2}, 0.9, {0.08, 1.2});
  check_cells("store lost, stated", deployed(stated, true), Pacing::stated, {0.1, 1.5}, 1, {0.1, 1.5});
  check_cells("store lost, headers", deployed(reported, true), Pacing::automatic, {0.1, 1.5}, 1, {0.1, 1.5});
}

}  // namespace
}  // namespace retry_proxy::test
