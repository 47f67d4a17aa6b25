#include "proxy/cli/reports/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "config/emit/emit.hpp"
#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

namespace json = boost::json;

std::string seconds(std::optional<double> milliseconds) {
  return milliseconds ? fmt::format("{:.2f}s", *milliseconds / 1'000) : "-";
}

// The bar shows the load that the scenario is about: all attempts at a shared upstream, else the herd.
double load_of(const Results& results, const ResultRow& row) {
  return results.focus != Focus::herd ? row.score->mean_attempts() : row.score->peak_retry_share();
}

std::vector<std::string> cells_of(const Results& results, const ResultRow& row, double most_load) {
  constexpr int bar_width = 16;
  const simulation::Score& score = *row.score;
  const std::string name = row.is_route ? paint(Ink::bold, "route " + displayable(row.name)) : row.name;
  const double load = most_load > 0 ? load_of(results, row) / most_load : 0;
  const std::string attempts = fmt::format("{:.2f}", score.mean_attempts());
  const std::string p99 = with_commas(score.p99_attempts());
  const std::string time = seconds(score.mean_time_to_success_ms());
  if (results.focus == Focus::latency) {
    return {name,     percent(score.success_rate()), time, seconds(score.p95_time_taken().count()), p99,
            attempts, bar(load, load, bar_width)};
  }
  if (results.focus == Focus::herd) {
    return {name,
            percent(score.success_rate()),
            time,
            attempts,
            p99,
            fmt::format("{:.2f}%", 100 * score.peak_retry_share()),
            bar(load, load, bar_width)};
  }
  const auto drain = results.drain(row);
  return {name,     percent(score.success_rate()), time, drain ? seconds(drain->count()) : "-", p99,
          attempts, bar(load, load, bar_width)};
}

std::vector<std::string> headings_of(Focus focus) {
  if (focus == Focus::herd) return {"policy", "success", "time to success", "attempts", "p99", "peak share"};
  return {"policy",       "success", "time to success", focus == Focus::restart ? "drain" : "p95",
          "p99 attempts", "attempts"};
}

std::string legend_of(Focus focus) {
  if (focus == Focus::latency) return "The p95 is of the time that requests took, however they ended.";
  const std::string figure =
      focus == Focus::restart
          ? "Drain is the time from recovery to the last success."
          : "Peak share is the part of all retries that came in the busiest 10ms: the size of the herd.";
  return figure + " Built-in policies make 8 attempts and wait up to 10s.";
}

}  // namespace

std::optional<Duration> Results::drain(const ResultRow& row) const {
  if (!recovery || !row.score->last_success()) return std::nullopt;
  return *row.score->last_success() - *recovery;
}

std::string percent(double fraction) {
  return fmt::format("{:.1f}%", fraction < 1 ? std::min(100 * fraction, 99.9) : 100);
}

std::string results_as_text(const Results& results) {
  double most_load = 0;
  for (const ResultRow& row : results.rows) most_load = std::max(most_load, load_of(results, row));

  std::vector<std::vector<std::string>> rows{headings_of(results.focus)};
  for (const ResultRow& row : results.rows) rows.push_back(cells_of(results, row, most_load));

  return wrapped(paint(Ink::bold, results.scenario) + ": " + results.story) + "\n" + table(rows, "<>>>>><") +
         "\n" + wrapped("Time to success and attempts are means. " + legend_of(results.focus));
}

std::string results_as_json(const Results& results) {
  json::array rows;
  for (const ResultRow& row : results.rows) {
    const simulation::Score& score = *row.score;
    const auto time = score.mean_time_to_success_ms();
    json::object object{{"name", row.name},
                        {"built_in", !row.is_route},
                        {"success_rate", score.success_rate()},
                        {"peak_retry_share", score.peak_retry_share()},
                        {"mean_attempts", score.mean_attempts()},
                        {"p99_attempts", score.p99_attempts()},
                        {"mean_time_to_success_ms", time ? json::value(*time) : json::value()}};
    const auto drain = results.drain(row);
    if (results.recovery) object["drain_ms"] = drain ? json::value(drain->count()) : json::value();
    if (results.focus == Focus::latency) object["p95_ms"] = score.p95_time_taken().count();
    rows.push_back(std::move(object));
  }
  return config::indented(json::object{{"scenario", results.scenario},
                                       {"episodes", results.episodes},
                                       {"seed", results.seed},
                                       {"rows", std::move(rows)}});
}

}  // namespace retry_proxy::cli
