#include "proxy/cli/simulate_flags.hpp"

#include <fmt/core.h>

#include "config/report.hpp"

namespace retry_proxy::cli {
namespace {

// A rehearsal plays each scenario dozens of times.
constexpr std::uint64_t most_rehearsed_requests = 250'000;
// The service's capacity does not grow with --episodes, and no policy could save the requests past it.
constexpr std::uint64_t most_rehearsed_episodes = 10'000;

// Each of these returns the refusal, or "".
std::string read_load(const std::optional<std::string>& text, std::optional<double>& load) {
  if (!text) return {};
  const auto parsed = config::parse_rate(*text);
  const Rate* rate = parsed ? std::get_if<Rate>(&*parsed) : nullptr;
  if (rate == nullptr || rate->a_second() * 60 < 1 || rate->a_second() > 100'000)
    return "--load: expected a rate from 1/min to 100000/s, such as 200/s; got " + config::in_quotes(*text);
  load = rate->a_second();
  return {};
}

std::string read_time(std::string_view flag, const std::optional<std::string>& text, Duration longest,
                      std::optional<Duration>& time) {
  if (!text) return {};
  time = parse_duration(*text);
  if (time > Duration{0} && time <= longest) return {};
  return fmt::format("{}: expected a duration from 1ms to {}, such as 500ms or 20s; got {}", flag,
                     format_duration(longest), config::in_quotes(*text));
}

std::string refuse_idle_flags(const ScenarioKind& kind, const Conditions& conditions) {
  if (!kind.has_traffic && conditions.load)
    return fmt::format("--load means nothing to {}, where each request has an upstream of its own",
                       kind.name);
  if (!kind.has_traffic && conditions.reply_time)
    return fmt::format("--reply-time means nothing to {}, where attempts take no time", kind.name);
  if (!kind.has_outage && conditions.outage)
    return fmt::format("--outage means nothing to {}, where the upstream is never down", kind.name);
  return {};
}

std::string add_scenario(const ScenarioKind& kind, Programme& programme) {
  const Conditions& conditions = programme.conditions;
  const bool is_rehearsal = conditions.is_rehearsal;
  const std::uint64_t most_episodes = is_rehearsal ? most_rehearsed_episodes : kind.most_requests;
  if (conditions.episodes == 0U || conditions.episodes > most_episodes)
    return fmt::format("--episodes: {} takes from 1 to {}", is_rehearsal ? "all" : kind.name,
                       with_commas(most_episodes));
  const std::uint64_t requests = programme.scenarios.emplace_back(kind.under(conditions)).requests;
  const std::uint64_t most = is_rehearsal ? most_rehearsed_requests : kind.most_requests;
  if (requests <= most) return {};
  return fmt::format("{} would have {} requests, and can have {}; lower --load{}", kind.name,
                     with_commas(requests), with_commas(most),
                     kind.has_outage ? ", --outage or --reply-time" : " or --reply-time");
}

}  // namespace

config::Parsed<Programme> read_programme(const SimulateArguments& arguments) {
  // Scripts give these flags and expect the first scenario's table.
  const bool wants_table =
      arguments.file.empty() || arguments.json || !arguments.svg.empty() || arguments.episodes;
  const std::string name =
      arguments.scenario.value_or(std::string(wants_table ? scenario_kinds.front().name : "all"));
  Programme programme{
      {.episodes = arguments.episodes, .seed = arguments.seed, .is_rehearsal = name == "all"}};
  Conditions& conditions = programme.conditions;
  for (const std::string& refusal :
       {read_load(arguments.load, conditions.load),
        read_time("--reply-time", arguments.reply_time, std::chrono::minutes(5), conditions.reply_time),
        read_time("--outage", arguments.outage, std::chrono::hours(1), conditions.outage)}) {
    if (!refusal.empty()) return refusal;
  }
  if (conditions.load && conditions.episodes)
    return "--load decides the number of requests, so leave out --episodes";
  if (conditions.is_rehearsal && !arguments.svg.empty())
    return "--svg draws one scenario; name it with --scenario";

  for (const ScenarioKind& kind : scenario_kinds) {
    if (!conditions.is_rehearsal && kind.name != name) continue;
    if (const std::string refusal = refuse_idle_flags(kind, conditions);
        !refusal.empty() && !conditions.is_rehearsal)
      return arguments.scenario ? refusal : refusal + "; choose another --scenario, or all";
    if (const std::string refusal = add_scenario(kind, programme); !refusal.empty()) return refusal;
  }
  if (!programme.scenarios.empty()) return programme;
  config::Words names = config::names_of(scenario_kinds);
  names.insert(names.begin(), "all");
  return "--scenario: unknown scenario " + config::in_quotes(name) + "; expected " + config::one_of(names);
}

}  // namespace retry_proxy::cli
