#include "proxy/cli/rehearsal/scenarios.hpp"

#include <fmt/core.h>

#include <cmath>

#include "policies/simulation/outage.hpp"
#include "policies/simulation/overload.hpp"
#include "policies/simulation/rate_limit.hpp"
#include "policies/simulation/restart.hpp"
#include "policies/simulation/sick_replica.hpp"
#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

using namespace simulation;
using namespace std::chrono_literals;

// A quiet service is played for longer, or its figures would be mostly chance.
constexpr std::uint64_t fewest_requests = 200;

double in_seconds(Duration time) { return Seconds(time).count(); }
std::uint64_t at_least(std::uint64_t least, double number) {
  return std::max<std::uint64_t>(least, std::llround(number));
}
Duration time_for(std::uint64_t requests, double load) {
  return std::chrono::round<Duration>(Seconds(static_cast<double>(requests) / load));
}
// Lengthens the span in which requests arrive, if they would be too few.
Duration long_enough(Duration span, double load) { return std::max(span, time_for(fewest_requests, load)); }
std::uint64_t requests_in(Duration span, double load, const Conditions& conditions) {
  return conditions.episodes.value_or(at_least(1, load * in_seconds(span)));
}

// A policy that retries without pause reaches these attempts, and a vast backlog these steps.
Allowance allowance_for(std::uint64_t requests, double needed, const Conditions& conditions) {
  if (!conditions.is_rehearsal && !conditions.has_scale()) return {};
  Allowance allowance{.steps = std::max<std::uint64_t>(8'000'000, 25 * requests)};
  if (conditions.is_rehearsal)
    allowance.attempts = at_least(250'000, static_cast<double>(requests) * (40 + 2 * needed));
  return allowance;
}

std::string horizon_story(Duration end) {
  return end == horizon ? "" : fmt::format(" All ends at {}.", format_duration(end));
}

template <class Model>
auto player_of(const Model& model) {
  return [model](const Contender& contender, const Progress& progress) {
    if constexpr (std::is_same_v<decltype(play(model, contender)), Score>) {
      return play(model, contender, progress);
    } else {
      return play(model, contender, progress).score;
    }
  };
}

Scenario outage_under(const Conditions& conditions) {
  Outage model{.seed = conditions.seed, .has_gates = conditions.is_rehearsal};
  model.episodes = conditions.episodes.value_or(model.episodes);
  model.longest = conditions.outage.value_or(model.longest);
  model.horizon = std::max(horizon, 2 * model.longest);
  // The first attempt, one for each hint in an outage of mean length, and those that fail afterwards.
  const double needed =
      1 + in_seconds(model.longest / 2) / in_seconds(Outage::longest_hint) + 1 / Outage::success_rate_when_up;
  model.allowance = allowance_for(model.episodes, needed, conditions);
  return {.story = fmt::format(
              "{} requests start together, each at an upstream of its own that is down for up to {} "
              "and says so with Retry-After. Once up, it still fails one attempt in ten.{}",
              with_commas(model.episodes), format_duration(model.longest), horizon_story(model.horizon)),
          .requests = model.episodes,
          .built_in = built_in_contenders(),
          .play = player_of(model),
          .longest_wait = model.longest,
          .needed_attempts = needed};
}

// The service keeps the usual model's room to spare. `afterwards` is how long requests go on arriving.
Scenario restart_like(Restart model, const Conditions& conditions, Duration afterwards) {
  constexpr std::uint64_t fewest_workers = 4;
  // Letting a backlog out takes round trips.
  constexpr int replies_to_drain = 30;
  const double usual_load = static_cast<double>(model.requests) / in_seconds(model.arrivals);
  const double load = conditions.load.value_or(usual_load);
  const Duration reply = conditions.reply_time.value_or(model.service_time);
  const double busier = load * in_seconds(reply) / (usual_load * in_seconds(model.service_time));
  model.capacity = static_cast<int>(at_least(fewest_workers, model.capacity * busier));
  model.service_time = reply;
  model.downtime = conditions.outage.value_or(model.downtime);
  model.arrivals = afterwards > 0s ? long_enough(model.downtime + afterwards, load) : model.downtime;
  model.requests = requests_in(model.arrivals, load, conditions);
  model.horizon = std::max(horizon, 2 * model.arrivals + replies_to_drain * reply);
  model.seed = conditions.seed;

  const auto requests = static_cast<double>(model.requests);
  const double probes = holding_circuit_defaults.failure_threshold +
                        in_seconds(model.downtime) / in_seconds(holding_circuit_defaults.timeout);
  const double needed = 1 / (1 - model.failure_rate) + probes / requests;
  model.allowance = allowance_for(model.requests, needed, conditions);

  const std::string downtime = format_duration(model.downtime);
  const std::string arriving =
      with_commas(model.requests) + (model.requests == 1 ? " request arrives" : " requests arrive");
  const std::string serving = fmt::format("Once up, it serves {} at a time, in {} each",
                                          with_commas(model.capacity), format_duration(reply));
  const std::string story =
      afterwards > 0s
          ? fmt::format(
                "{} over {} at one upstream, which is down for the first {}. {}, and always fails one "
                "attempt in five.",
                arriving, format_duration(model.arrivals), model.downtime == 1s ? "second" : downtime,
                serving)
          : fmt::format(
                "{} during a {} restart of one upstream, which answers 503. {}, and refuses the rest.",
                arriving, downtime, serving);
  Scenario scenario{.story = story + horizon_story(model.horizon),
                    .requests = model.requests,
                    .focus = Focus::restart,
                    .recovery = model.recovery(),
                    .built_in = built_in_contenders(),
                    .play = player_of(model),
                    .reply_time = reply,
                    .longest_wait = model.downtime,
                    .needed_attempts = needed};
  // A circuit that holds requests can be compared only where they all share one upstream.
  scenario.built_in.push_back(holding_contender());
  scenario.unavoidable = [failing = requests * model.failure_rate](const Contender& contender) {
    return Unavoidable{contender.leg({}, nullptr).always_resendable() ? 0 : at_least(0, failing),
                       "a POST with no key that fails may have had its effect"};
  };
  return scenario;
}

Scenario restart_under(const Conditions& conditions) { return restart_like(restart_5s, conditions, 0s); }

Scenario flaky_restart_under(const Conditions& conditions) {
  const Duration reply = conditions.reply_time.value_or(flaky_restart.service_time);
  return restart_like(flaky_restart, conditions,
                      std::max(flaky_restart.arrivals - flaky_restart.downtime, 10 * reply));
}

Scenario sick_replica_under(const Conditions& conditions) {
  SickReplica model;
  Traffic& traffic = model.traffic;
  const double load =
      conditions.load.value_or(static_cast<double>(traffic.requests) / in_seconds(traffic.arrivals));
  const Duration reply = conditions.reply_time.value_or((model.fastest + model.slowest) / 2);
  model.fastest = reply - reply / 4;
  model.slowest = reply + reply / 4;
  traffic.patience = std::max(*traffic.patience, 5 * reply);
  traffic.arrivals = long_enough(std::max(traffic.arrivals, 4 * *traffic.patience), load);
  traffic.requests = requests_in(traffic.arrivals, load, conditions);
  traffic.seed = conditions.seed;
  traffic.allowance = allowance_for(traffic.requests, 1, conditions);
  const auto unavoidable = [model](const Contender& contender) {
    const Contender unhampered{.retry = {.idempotent = contender.retry.idempotent},
                               .audience = contender.audience,
                               .replicas = contender.replicas};
    return Unavoidable{play(model, unhampered).score.losses(),
                       "only requests that hang show which replica is sick"};
  };
  return {.story = fmt::format(
              "{} requests arrive over {} at three replicas, of which two take about {} and one never "
              "answers. Half are POSTs with no key. Clients leave after {}.",
              with_commas(traffic.requests), format_duration(traffic.arrivals), format_duration(reply),
              format_duration(*traffic.patience)),
          .requests = traffic.requests,
          .focus = Focus::latency,
          .built_in = replica_contenders(),
          .play = player_of(model),
          .reply_time = reply,
          .failure = FailureKind::timeout,
          .needs_replicas = true,
          .unavoidable = unavoidable};
}

Scenario overload_under(const Conditions& conditions) {
  Overload model = twice_the_capacity;
  const auto load_on = [&] {
    return 2 * static_cast<double>(model.workers) / in_seconds(model.service_time);
  };
  const double wanted_load = conditions.load.value_or(load_on());
  const Duration usual_span = time_for(model.requests, load_on());
  model.service_time = conditions.reply_time.value_or(model.service_time);
  // Workers are whole, so the load is the nearest that is twice what they can serve.
  model.workers = at_least(1, wanted_load * in_seconds(model.service_time) / 2);
  model.patience = std::max(model.patience, 5 * model.service_time);
  const double load = load_on();
  model.requests = requests_in(long_enough(std::max(usual_span, 6 * model.patience), load), load, conditions);
  model.seed = conditions.seed;
  model.allowance = allowance_for(model.requests, 1, conditions);
  return {.story = fmt::format(
              "{} requests arrive at {} a second at one upstream, whose {} about {} for each and {} the "
              "rest, so about half can succeed. Clients leave after {}.",
              with_commas(model.requests),
              load >= 100 ? with_commas(at_least(0, load)) : fmt::format("{:.3g}", load),
              model.workers == 1 ? "one worker takes" : with_commas(model.workers) + " workers take",
              format_duration(model.service_time), model.workers == 1 ? "queues" : "queue",
              format_duration(model.patience)),
          .requests = model.requests,
          .focus = Focus::latency,
          .built_in = overload_contenders(model),
          .play = player_of(model),
          .reply_time = model.service_time,
          .failure = FailureKind::timeout,
          .workers = model.workers,
          .unavoidable = [half = model.requests / 2](const Contender& /*contender*/) {
            return Unavoidable{half, "the upstream can serve only half"};
          }};
}

Scenario rate_limit_under(const Conditions& conditions) {
  RateLimit model = twenty_a_second;
  const double wanted_load = conditions.load.value_or(model.limit / in_seconds(model.period));
  model.limit = static_cast<double>(at_least(1, wanted_load));
  if (wanted_load < 1) model.period = time_for(1, wanted_load);
  const double load = model.limit / in_seconds(model.period);
  model.reply_time = conditions.reply_time.value_or(model.reply_time);
  // There must be enough clients to outrun the quota, and enough windows to learn it in.
  model.clients = at_least(2, 1.5 * load * in_seconds(std::max<Duration>(1s, model.reply_time)));
  const Duration span =
      std::max(std::clamp<Duration>(time_for(model.requests, load), 10s, 50s), 10 * model.reply_time);
  model.requests = requests_in(long_enough(span, load), load, conditions);
  model.seed = conditions.seed;
  model.allowance = allowance_for(model.requests, 1, conditions);
  return {.story = fmt::format(
              "{} requests come from {} clients with one key, each as soon as its last is answered. The "
              "provider allows {} in each {}, reports that in its headers, and refuses the rest.{}",
              with_commas(model.requests), with_commas(model.clients), with_commas(at_least(1, model.limit)),
              model.period == 1s ? "second" : format_duration(model.period),
              conditions.reply_time ? " A reply takes about " + format_duration(model.reply_time) + "." : ""),
          .requests = model.requests,
          .focus = Focus::latency,
          .built_in = rate_limit_contenders(model),
          .play = player_of(model),
          .reply_time = model.reply_time,
          .longest_wait = time_for(model.clients, load),
          .failure = FailureKind::rate_limit};
}

}  // namespace

Scenario ScenarioKind::under(const Conditions& conditions) const {
  Scenario scenario = make(conditions);
  scenario.name = name;
  return scenario;
}

const std::array<ScenarioKind, 6> scenario_kinds{{
    {.name = "outage-30s",
     .make = outage_under,
     .has_traffic = false,
     .has_outage = true,
     .most_requests = 100'000'000},
    {.name = "restart-5s", .make = restart_under, .has_outage = true},
    {.name = "flaky-restart", .make = flaky_restart_under, .has_outage = true},
    {.name = "sick-replica", .make = sick_replica_under},
    {.name = "overload", .make = overload_under},
    {.name = "rate-limit", .make = rate_limit_under},
}};

}  // namespace retry_proxy::cli
