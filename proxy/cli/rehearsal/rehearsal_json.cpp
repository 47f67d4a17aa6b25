#include <boost/json/value.hpp>

#include "config/emit/emit.hpp"
#include "proxy/cli/rehearsal/rehearsal.hpp"

// A rehearsal for scripts.
namespace retry_proxy::cli {
namespace {

namespace json = boost::json;

json::object figures_as_json(const Figures& figures) {
  json::object stops;
  for (const auto& [stop, count] : figures.stops) stops[name_of(stop)] = count;
  json::object object;
  object["loses_requests"] = figures.loses;
  object["by_choice"] = figures.is_by_choice;
  object["multiplies_load"] = figures.multiplies;
  object["cut_short"] = figures.is_cut_short;
  object["mean_attempts"] = figures.attempts;
  // A play that was stopped has not shown these.
  const auto known = [&](json::value value) {
    return figures.is_cut_short ? json::value() : std::move(value);
  };
  object["lost"] = known(figures.lost);
  object["stops"] = known(std::move(stops));
  object["handed_over"] = known(figures.handed_over);
  object["p95_ms"] = known(figures.p95.count());
  return object;
}

json::array names_as_json(const std::vector<const config::Route*>& routes) {
  json::array names;
  for (const config::Route* route : routes) names.emplace_back(route->name);
  return names;
}

json::object finding_as_json(const Scenario& scenario, const Finding& finding) {
  json::object object;
  object["scenario"] = scenario.name;
  object["summary"] = summary_of(finding);
  object["figures"] = finding.is_played ? json::value(figures_as_json(finding.figures)) : json::value();
  object["unavoidable"] = finding.unavoidable.requests;
  object["lost_with_keys"] = finding.lost_if_keyed ? json::value(*finding.lost_if_keyed) : json::value();
  return object;
}

json::object change_as_json(const Rehearsal& rehearsal, const Review& review, const Change& change) {
  json::array effects;
  for (std::size_t i = 0; i < rehearsal.scenarios.size(); ++i) {
    if (!review.findings[i].is_played) continue;
    json::object& effect = effects.emplace_back(json::object()).as_object();
    effect["scenario"] = rehearsal.scenarios[i].name;
    effect["helps"] = mends(change.before[i], change.after[i]);
    effect["worse"] = change.after[i].is_worse_than(change.before[i]);
    effect["before"] = figures_as_json(change.before[i]);
    effect["after"] = figures_as_json(change.after[i]);
  }
  json::object object;
  object["yaml"] = change.yaml;
  object["costs"] = change.costs;
  object["effects"] = std::move(effects);
  return object;
}

json::object review_as_json(const Rehearsal& rehearsal, const Review& review) {
  json::array notes;
  json::array findings;
  json::array changes;
  for (const std::string& note : review.role.notes) notes.emplace_back(note);
  for (std::size_t i = 0; i < review.findings.size(); ++i)
    findings.emplace_back(finding_as_json(rehearsal.scenarios[i], review.findings[i]));
  for (const Change& change : review.changes) changes.emplace_back(change_as_json(rehearsal, review, change));
  json::object object;
  object["routes"] = names_as_json(review.role.routes);
  object["notes"] = std::move(notes);
  object["findings"] = std::move(findings);
  object["changes"] = std::move(changes);
  object["yaml"] = review.yaml;
  object["search_complete"] = review.is_complete;
  return object;
}

}  // namespace

std::string rehearsal_as_json(const Rehearsal& rehearsal) {
  json::array scenarios;
  for (const Scenario& scenario : rehearsal.scenarios) {
    json::object& object = scenarios.emplace_back(json::object()).as_object();
    object["scenario"] = scenario.name;
    object["episodes"] = scenario.requests;
    object["story"] = scenario.story;
  }
  json::array policies;
  for (const Review& review : rehearsal.reviews) policies.emplace_back(review_as_json(rehearsal, review));
  json::object object;
  object["scenario"] = "all";
  object["seed"] = rehearsal.seed;
  object["scenarios"] = std::move(scenarios);
  object["policies"] = std::move(policies);
  object["routes_left_out"] = names_as_json(rehearsal.left_out);
  return config::indented(object);
}

}  // namespace retry_proxy::cli
