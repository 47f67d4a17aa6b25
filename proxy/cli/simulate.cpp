#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>

#include "config/report.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/rehearsal/rehearsal.hpp"
#include "proxy/cli/simulate_flags.hpp"

namespace retry_proxy::cli {
namespace {

using namespace simulation;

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
    if (done < next_read_) return;
    next_read_ = done + between_clock_reads;
    if (std::chrono::steady_clock::now() < next_) return;
    next_ = std::chrono::steady_clock::now() + Duration{100};
    shown_ = true;
    std::fputs(fmt::format("\rsimulating: {}%", 100 * done / total_).c_str(), stderr);
  }

  std::uint64_t total_;
  std::uint64_t next_read_ = 0;
  TimePoint next_ = std::chrono::steady_clock::now() + Duration{250};
  bool shown_ = false;
};

bool write_file(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (file.fail()) std::perror(("retry-proxy: cannot write " + displayable(path)).c_str());
  return !file.fail();
}

// Plays one scenario, with a row for each built-in policy and each route.
int compare(const SimulateArguments& arguments, const Programme& programme,
            const std::vector<config::Route>& routes) {
  const Scenario& scenario = programme.scenarios.front();
  Results results{.scenario = std::string(scenario.name),
                  .story = scenario.story,
                  .episodes = scenario.requests,
                  .seed = arguments.seed,
                  .focus = scenario.focus,
                  .recovery = scenario.recovery};
  std::vector<Contender> contenders = scenario.built_in;
  std::vector<std::size_t> contender_of_row;
  for (const Contender& contender : contenders) {
    contender_of_row.push_back(results.rows.size());
    results.rows.push_back({contender.name, false});
  }
  std::map<std::string, std::size_t> places;
  for (const config::Route& route : routes) {
    if (arguments.route && route.name != *arguments.route) continue;
    const auto [place, is_new] = places.emplace(policy_key(route), contenders.size());
    if (is_new) contenders.push_back(contender_of(route));
    contender_of_row.push_back(place->second);
    results.rows.push_back({route.name, true});
  }

  // Every score is kept, with a time for each request and a count for each bucket. Whoever sets --episodes
  // knows the size, but it is not plain to see from the other flags.
  constexpr std::uint64_t most_kept = 16'000'000;
  const bool is_bounded = programme.conditions.has_scale();
  const std::string too_large =
      "these flags make too long a run for so many policies; lower them, or choose a --route";
  std::uint64_t kept = scenario.requests * contenders.size();
  if (is_bounded && kept > most_kept) return refuse(too_large);

  std::vector<std::shared_ptr<const Score>> scores;
  for (ProgressLine progress(kept); const Contender& contender : contenders) {
    scores.push_back(std::make_shared<const Score>(
        scenario.play(contender, progress.from(scores.size() * scenario.requests))));
    kept += scores.back()->attempts().size();
    if (is_bounded && kept > most_kept) return refuse(too_large);
    if (scores.back()->is_cut_short())
      return refuse(config::in_quotes(contender.name) +
                    " retries or waits too much to be played to the end; lower --load or --outage");
  }
  for (std::size_t i = 0; i < results.rows.size(); ++i) results.rows[i].score = scores[contender_of_row[i]];
  if (!arguments.svg.empty() && !write_file(arguments.svg, results_as_svg(results))) return exit_failed;
  return print_result(arguments.json ? results_as_json(results) : results_as_text(results));
}

Rehearsal rehearsal_of(const SimulateArguments& arguments, const Programme& programme,
                       const config::Config& config) {
  Effort effort{most_effort(programme.scenarios)};
  ProgressLine progress(effort.most);
  effort.progress = progress.from(0);
  Rehearsal rehearsal = rehearse(config, cast(config, arguments.route), programme.scenarios, effort);
  rehearsal.seed = arguments.seed;
  return rehearsal;
}

}  // namespace

int simulate(const SimulateArguments& arguments) {
  const config::Parsed<Programme> parsed = read_programme(arguments);
  if (const auto* refusal = std::get_if<std::string>(&parsed)) return refuse(*refusal);
  const auto& programme = std::get<Programme>(parsed);
  const bool is_rehearsal = programme.conditions.is_rehearsal;

  config::Config config;
  // With no file, a rehearsal is of the default policy.
  if (!arguments.file.empty() || is_rehearsal) {
    config::Loaded loaded = load_and_report(arguments.file, {.allow_commands = true});
    if (!loaded.config) return exit_bad_input;
    config = std::move(*loaded.config);
  }
  if (arguments.route && std::ranges::count(config.routes, *arguments.route, &config::Route::name) == 0) {
    const std::string suggestion = config::suggest(*arguments.route, config::names_of(config.routes));
    return refuse("--route: no route is named " + config::in_quotes(*arguments.route) +
                  (suggestion.empty() ? "" : "; " + suggestion));
  }
  if (!is_rehearsal) return compare(arguments, programme, config.routes);
  const Rehearsal rehearsal = rehearsal_of(arguments, programme, config);
  return print_result(arguments.json ? rehearsal_as_json(rehearsal) : rehearsal_as_text(rehearsal));
}

}  // namespace retry_proxy::cli
