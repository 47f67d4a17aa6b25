#include "proxy/status/watches.hpp"

#include <fmt/core.h>

#include "proxy/status/words.hpp"

namespace retry_proxy::status {
namespace {

constexpr ShareWatch::Rule rule_of_leaving{.share = 0.25, .least_bad = 10};
constexpr std::uint64_t notable_mean_wait_ms = 250;
constexpr std::uint64_t notable_total_wait_ms = 1'000;

}  // namespace

void RouteWatch::see(const Look& look, const RouteReading& route, const Totals& in_step) {
  const auto& counts = in_step.counts;
  const ShareWatch::Sample failures{counts[Count::failed], counts[Count::all],
                                    static_cast<double>(counts[Count::injected])};
  if (const auto run = failed_.see(look, failures, rule_of_failures)) {
    const auto& [bad, all, injected] = run->during;
    spells.note(run->as_spell(
        "requests",
        fmt::format("{} of {} failed for the client{}.", bad, counted(all, "request"),
                    injected > 0 ? fmt::format(", {:.0f} of them with an injected fault", injected) : ""),
        look));
  } else if (look.ends_step) {
    spells.end("requests");
  }

  // Until the first long polls end, the few whose clients left are all that is counted.
  std::uint64_t in_flight = 0;
  if (counts[Count::left] > 0) {
    for (const EndpointReading& endpoint : route.endpoints) in_flight += endpoint.in_flight;
  }
  ShareWatch::Rule rule = rule_of_leaving;
  rule.least_bad = std::max(rule.least_bad, in_flight / 4);
  if (const auto run = left_.see(look, {counts[Count::left], counts[Count::all]}, rule)) {
    Spell spell = run->as_spell("left",
                                fmt::format("The clients of {} of {} left before any answer.",
                                            run->during.bad, counted(run->during.all, "request")),
                                look);
    spell.is_grave = 2 * run->during.bad >= run->during.all;
    spells.note(std::move(spell));
  } else if (look.ends_step) {
    spells.end("left");
  }
  spells.forget_old(look.uptime);
}

void QueueWatch::see(const Look& look, std::string_view kind, const Load& load) {
  // Under a limit most requests wait a little, which is no trouble.
  const bool has_waits = load.waited_ms >= notable_mean_wait_ms * std::max<std::uint64_t>(load.requests, 1);
  if (load.queued > 0 || has_waits) {
    if (!since_) since_ = look.step * step_length;
    until_ = look.uptime;
    longest_queue_ = std::max(longest_queue_, load.queued);
    const std::uint64_t waited_ms = waited_ms_ + load.waited_ms;
    if (waited_ms >= notable_total_wait_ms || look.uptime - *since_ >= 2 * step_length) {
      std::string evidence =
          longest_queue_ > 0
              ? fmt::format("The longest queue seen had {}.", counted(longest_queue_, "request"))
              : fmt::format("The waits add up to {}.", rough_duration(Duration(waited_ms)));
      spells.note({kind, std::move(evidence), *since_, until_, false});
    }
    if (look.ends_step) waited_ms_ = waited_ms;
  } else if (look.ends_step &&
             (spells.present(kind) == nullptr || look.uptime - until_ >= least_lull * step_length)) {
    spells.end(kind);
    since_.reset();
    longest_queue_ = waited_ms_ = 0;
  }
  spells.forget_old(look.uptime);
}

}  // namespace retry_proxy::status
