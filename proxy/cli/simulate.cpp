#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>

#include "config/report.hpp"
#include "policies/simulation/outage.hpp"
#include "policies/simulation/overload.hpp"
#include "policies/simulation/rate_limit.hpp"
#include "policies/simulation/restart.hpp"
#include "policies/simulation/sick_replica.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/reports/results.hpp"
#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

using namespace simulation;

struct Scenario {
  std::string_view name;
  std::string_view story;  // follows the number of requests
  std::uint64_t most_episodes = 1'000'000;
  Focus focus = Focus::herd;
  std::optional<Duration> recovery;
  std::vector<Contender> (*built_in)();
  Score (*play)(const SimulateArguments& arguments, const Contender& contender, const Progress& progress);
};

Score play_outage(const SimulateArguments& arguments, const Contender& contender, const Progress& progress) {
  return play(Outage{arguments.episodes, arguments.seed}, contender, progress);
}

// For any model with `requests`, a `seed` and a play() of its own.
template <const auto& model>
Score play_model(const SimulateArguments& arguments, const Contender& contender, const Progress& progress) {
  auto sized = model;
  sized.requests = arguments.episodes;
  sized.seed = arguments.seed;
  return play(sized, contender, progress);
}

Score play_sick_replica(const SimulateArguments& arguments, const Contender& contender,
                        const Progress& progress) {
  SickReplica scenario;
  scenario.traffic.requests = arguments.episodes;
  scenario.traffic.seed = arguments.seed;
  return play(scenario, contender, progress).score;
}

Score play_rate_limit(const SimulateArguments& arguments, const Contender& contender,
                      const Progress& progress) {
  return play(RateLimit{arguments.episodes, arguments.seed}, contender, progress).score;
}

// A circuit that holds requests can be compared only where they all share one upstream.
std::vector<Contender> restart_contenders() {
  std::vector<Contender> contenders = built_in_contenders();
  contenders.push_back(holding_contender());
  return contenders;
}

constexpr std::array scenarios{
    Scenario{.name = "outage-30s",
             .story = "requests start together, each at an upstream of its own that is down for up to 30s "
                      "and says so with Retry-After. Once up, it still fails one attempt in ten.",
             .most_episodes = 100'000'000,
             .built_in = built_in_contenders,
             .play = play_outage},
    Scenario{.name = "restart-5s",
             .story = "requests arrive during a 5s restart of one upstream, which answers 503. Once up, it "
                      "serves 50 at a time, in 20ms each, and refuses the rest.",
             .focus = Focus::restart,
             .recovery = restart_5s.recovery(),
             .built_in = restart_contenders,
             .play = play_model<restart_5s>},
    Scenario{.name = "flaky-restart",
             .story = "requests arrive over 10s at one upstream, which is down for the first second. Once "
                      "up, it serves 50 at a time, in 20ms each, and always fails one attempt in five.",
             .focus = Focus::restart,
             .recovery = flaky_restart.recovery(),
             .built_in = restart_contenders,
             .play = play_model<flaky_restart>},
    Scenario{.name = "sick-replica",
             .story =
                 "requests arrive over 20s at three replicas, of which two take about 20ms and one never "
                 "answers. Half are POSTs with no key. Clients leave after 5s.",
             .focus = Focus::latency,
             .built_in = replica_contenders,
             .play = play_sick_replica},
    Scenario{.name = "overload",
             .story = "requests arrive at 80 a second at one upstream, whose 4 workers take about 100ms "
                      "for each and queue the rest, so about half can succeed. Clients leave after 2s.",
             .focus = Focus::latency,
             .built_in = overload_contenders,
             .play = play_model<twice_the_capacity>},
    Scenario{.name = "rate-limit",
             .story = "requests come from 30 clients with one key, each as soon as its last is answered. The "
                      "provider allows 20 in each second, reports that in its headers, and refuses the rest.",
             .focus = Focus::latency,
             .built_in = rate_limit_contenders,
             .play = play_rate_limit},
};

// A percentage on standard error, if that is a terminal and the run is long.
class ProgressLine {
 public:
  explicit ProgressLine(std::uint64_t total) : total_(total) {}
  ~ProgressLine() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

  // Returns the callback for one policy, which starts when `done` episodes of the total are over.
  Progress from(std::uint64_t done) {
    if (isatty(STDERR_FILENO) != 1) return {};
    return [this, done](std::uint64_t ended) { show(done + ended); };
  }

 private:
  void show(std::uint64_t done) {
    constexpr std::uint64_t between_clock_reads = 256;
    if (done % between_clock_reads != 0 || std::chrono::steady_clock::now() < next_) return;
    next_ = std::chrono::steady_clock::now() + Duration{100};
    shown_ = true;
    std::fputs(fmt::format("\rsimulating: {}%", 100 * done / total_).c_str(), stderr);
  }

  std::uint64_t total_;
  TimePoint next_ = std::chrono::steady_clock::now() + Duration{250};
  bool shown_ = false;
};

Contender contender_of(const config::Route& route) {
  Contender contender{route.name, route.retry, route.circuit_breaker, route.timeouts.total,
                      route.timeouts.attempt};
  if (route.upstream) {
    contender.concurrency = route.upstream->concurrency;
    contender.rate_limit = route.upstream->rate_limit;
    contender.balancing = route.upstream->balancing;
  }
  return contender;
}

Results play_all(const Scenario& scenario, const SimulateArguments& arguments,
                 const std::vector<config::Route>& routes) {
  std::vector<Contender> contenders = scenario.built_in();
  const std::size_t built_in = contenders.size();
  for (const config::Route& route : routes) contenders.push_back(contender_of(route));

  Results results{.scenario = std::string(scenario.name),
                  .story = fmt::format("{} {}", with_commas(arguments.episodes), scenario.story),
                  .episodes = arguments.episodes,
                  .seed = arguments.seed,
                  .focus = scenario.focus,
                  .recovery = scenario.recovery};
  ProgressLine progress(arguments.episodes * contenders.size());
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    results.rows.push_back({contenders[i].name, i >= built_in,
                            scenario.play(arguments, contenders[i], progress.from(i * arguments.episodes))});
  }
  return results;
}

bool write_file(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (file.fail()) std::perror(("retry-proxy: cannot write " + displayable(path)).c_str());
  return !file.fail();
}

}  // namespace

int simulate(const SimulateArguments& arguments) {
  const auto* scenario = std::ranges::find(scenarios, arguments.scenario, &Scenario::name);
  if (scenario == scenarios.end()) {
    return refuse("--scenario: unknown scenario " + config::in_quotes(arguments.scenario) + "; expected " +
                  config::one_of(config::names_of(scenarios)));
  }
  if (arguments.episodes == 0 || arguments.episodes > scenario->most_episodes) {
    return refuse(fmt::format("--episodes: {} takes from 1 to {}", scenario->name,
                              with_commas(scenario->most_episodes)));
  }
  std::vector<config::Route> routes;
  if (!arguments.file.empty()) {
    config::Loaded loaded = load_and_report(arguments.file, {.allow_commands = true});
    if (!loaded.config) return exit_bad_input;
    routes = std::move(loaded.config->routes);
  }

  const Results results = play_all(*scenario, arguments, routes);
  if (!arguments.svg.empty() && !write_file(arguments.svg, results_as_svg(results))) return exit_failed;
  return print_result(arguments.json ? results_as_json(results) : results_as_text(results));
}

}  // namespace retry_proxy::cli
