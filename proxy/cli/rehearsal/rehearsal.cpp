#include "proxy/cli/rehearsal/rehearsal.hpp"

#include "proxy/cli/rehearsal/patch.hpp"

namespace retry_proxy::cli {
namespace {

void add_advice(const config::Config& config, Review& review, Trial& trial) {
  Version route{review.role.contender, {}};
  for (const Finding& finding : review.findings) route.figures.push_back(finding.figures);
  const Advice advice = advise(trial, route);
  review.is_complete = advice.is_complete;

  const config::Route& written = *review.role.routes.front();
  const Version* latest = &route;
  for (const Version& next : advice.changes) {
    for (std::size_t i = 0; i < review.findings.size(); ++i) {
      if (mends(latest->figures[i], next.figures[i]))
        review.findings[i].helped_by.push_back(review.changes.size());
    }
    review.changes.push_back({patch_of(config, written, latest->policy, next.policy),
                              costs_of(latest->policy, next.policy), latest->figures, next.figures});
    latest = &next;
  }
  review.yaml = patch_of(config, written, route.policy, latest->policy);

  simulation::Contender keyed = latest->policy;
  keyed.audience.has_key = true;
  for (std::size_t i = 0; i < review.findings.size(); ++i) {
    Finding& finding = review.findings[i];
    finding.mended = latest->figures[i];
    const auto& stops = finding.mended.stops;
    const bool needs_keys =
        !finding.mended.is_by_choice && !stops.empty() && stops.front().first == Stop::not_idempotent;
    if (!needs_keys || keyed.retry.idempotency_headers.empty() || trial.effort().is_spent()) continue;
    const Figures figures = trial.play(keyed, i);
    if (!figures.is_cut_short && figures.saves_requests_of(finding.mended))
      finding.lost_if_keyed = figures.lost;
  }
}

}  // namespace

std::uint64_t most_effort(std::span<const Scenario> scenarios) {
  // At the usual size this is a few seconds, and enough for a dozen policies.
  constexpr std::uint64_t steps_a_request = 1'000;
  std::uint64_t requests = 0;
  for (const Scenario& scenario : scenarios) requests += scenario.requests;
  return std::clamp<std::uint64_t>(steps_a_request * requests, 6'000'000, 40'000'000);
}

Rehearsal rehearse(const config::Config& config, std::vector<Role> roles, std::vector<Scenario> scenarios,
                   Effort& effort) {
  constexpr std::size_t most_reviews = 50;
  Rehearsal rehearsal{.scenarios = std::move(scenarios),
                      .has_inheritors = config.routes.size() > 1 && config.routes.back().is_default};
  // Every policy gets its findings before any gets advice, which costs far more.
  std::vector<Trial> trials;
  for (Role& role : roles) {
    if (trials.size() == most_reviews || effort.is_spent()) {
      rehearsal.left_out.insert(rehearsal.left_out.end(), role.routes.begin(), role.routes.end());
      continue;
    }
    Trial& trial = trials.emplace_back(rehearsal.scenarios, role.contender, effort);
    Review& review = rehearsal.reviews.emplace_back(Review{std::move(role)});
    for (std::size_t i = 0; i < rehearsal.scenarios.size(); ++i)
      review.findings.push_back(
          {trial.applies(i), trial.unavoidable(i), trial.play(review.role.contender, i)});
  }
  for (std::size_t i = 0; i < trials.size(); ++i) add_advice(config, rehearsal.reviews[i], trials[i]);
  return rehearsal;
}

}  // namespace retry_proxy::cli
