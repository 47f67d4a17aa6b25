#include <fmt/core.h>

#include <utility>

#include "proxy/cli/rehearsal/rehearsal.hpp"
#include "proxy/cli/reports/terminal.hpp"

// A rehearsal in plain words.
namespace retry_proxy::cli {
namespace {

// Follows a number of requests.
std::string_view fate_of(Stop stop) {
  switch (stop) {
    case Stop::attempts: return "ran out of attempts";
    case Stop::retry_budget: return "used up retry_budget";
    case Stop::deadline: return "ran out of time (deadline)";
    case Stop::not_retryable: return "failed in a way that is not retried (not_retryable)";
    case Stop::not_idempotent: return "could not safely be resent (not_idempotent)";
    case Stop::retry_after_too_long: return "got a hint over max_delay (retry_after_too_long)";
    case Stop::throttled: return "had a retry throttled";
    case Stop::circuit_open: return "met an open circuit (circuit_open)";
    case Stop::overloaded: return "got no slot under concurrency (overloaded)";
    case Stop::rate_limited: return "got no turn under rate_limit (rate_limited)";
    case Stop::client_gone: return "took so long that the client left (client_gone)";
    default: return name_of(stop);
  }
}

std::string losses_as_text(const Finding& finding) {
  const Figures& figures = finding.figures;
  const std::string count = with_commas(figures.lost) + " of " + with_commas(figures.requests);
  if (!figures.loses) {
    return fmt::format("It loses {}, about the least possible: {}.", count, finding.unavoidable.cause);
  }
  if (figures.is_by_choice) return "Loses " + count + ", by choice.";
  std::string text = (figures.needs_mending ? "Loses " : "Nearly fine. It loses ") + count;
  const char* joint = ": ";
  for (const auto& [stop, requests] : figures.stops) {
    text += fmt::format("{}{} {}", std::exchange(joint, ", "),
                        requests == figures.lost ? (requests == 1 ? "it" : "they") : with_commas(requests),
                        fate_of(stop));
  }
  if (finding.unavoidable.requests == 0) return text + ".";
  return text + fmt::format(". Any policy loses about {}: {}.", with_commas(finding.unavoidable.requests),
                            finding.unavoidable.cause);
}

std::string outlook_of(const Review& review, const Finding& finding) {
  std::string text;
  for (const std::size_t change : finding.helped_by)
    text += fmt::format("{}{}",
                        !text.empty()                  ? (change == finding.helped_by.back() ? " and " : ", ")
                        : finding.helped_by.size() > 1 ? " See changes "
                                                       : " See change ",
                        change + 1);
  if (!text.empty()) text += ".";
  if (finding.mended.needs_mending && finding.figures.needs_mending && review.is_complete)
    text += text.empty() ? " No setting was found that helps." : " No setting was found that helps further.";
  if (finding.lost_if_keyed) {
    text +=
        fmt::format(" With {}an {} on each, it loses {}.", review.changes.empty() ? "" : "the changes and ",
                    displayable(review.role.contender.retry.idempotency_headers.front()),
                    with_commas(*finding.lost_if_keyed));
  }
  return text;
}

std::string names_as_text(const std::vector<const config::Route*>& routes) {
  constexpr std::size_t most_named = 5;
  std::string text = routes.size() == 1 ? "route " : "routes ";
  for (std::size_t i = 0; i < std::min(routes.size(), most_named); ++i)
    text += (i > 0 ? ", " : "") + displayable(routes[i]->name);
  return routes.size() > most_named ? text + " and " + with_commas(routes.size() - most_named) + " more"
                                    : text;
}

std::string effect_as_text(const Figures& before, const Figures& after) {
  if (after.is_cut_short) return "could not be played to the end";
  std::string text;
  const auto add = [&](std::string_view name, const std::string& from, const std::string& to) {
    if (from == to && !before.is_cut_short) return;
    text +=
        fmt::format("{}{} {}{}", text.empty() ? "" : ", ", name, before.is_cut_short ? "" : from + " → ", to);
  };
  const auto seconds = [](Duration time) { return fmt::format("{:.2f}s", Seconds(time).count()); };
  add("lost", with_commas(before.lost), with_commas(after.lost));
  if (before.handed_over + after.handed_over > 0)
    add("on_failure", with_commas(before.handed_over), with_commas(after.handed_over));
  add("attempts", fmt::format("{:.2f}", before.attempts), fmt::format("{:.2f}", after.attempts));
  add("p95", seconds(before.p95), seconds(after.p95));
  return text;
}

std::string_view drawback_of(const Figures& before, const Figures& after) {
  if (after.is_cut_short || after.loses_more_than(before)) return "WORSE:";
  return after.is_slower_than(before) ? "SLOWER:" : "MORE LOAD:";
}

std::string yaml_as_text(std::string_view yaml) {
  std::string text;
  for (std::size_t end = 0; (end = yaml.find('\n')) != std::string_view::npos; yaml.remove_prefix(end + 1))
    text += "    " + paint(Ink::cyan, displayable(yaml.substr(0, end))) + "\n";
  return text;
}

std::string change_as_text(const Rehearsal& rehearsal, const Change& change, std::size_t number) {
  std::string text = fmt::format("\n  Change {}{}:\n", number, number > 1 ? ", on top of that" : "") +
                     yaml_as_text(change.yaml);
  for (std::size_t i = 0; i < rehearsal.scenarios.size(); ++i) {
    const Figures& before = change.before[i];
    const Figures& after = change.after[i];
    const bool is_worse = after.is_worse_than(before);
    if (!is_worse && !mends(before, after)) continue;
    text += labelled(
        rehearsal.scenarios[i].name,
        (is_worse ? paint(Ink::red, drawback_of(before, after)) + " " : "") + effect_as_text(before, after));
  }
  return change.costs.empty() ? text : text + labelled("cost", change.costs);
}

std::string verdict_of(const Review& review) {
  std::size_t played = 0;
  std::size_t troubled = 0;
  bool has_chosen_losses = false;
  for (const Finding& finding : review.findings) {
    played += finding.is_played ? 1 : 0;
    troubled += finding.figures.needs_mending ? 1 : 0;
    has_chosen_losses |= finding.figures.is_by_choice;
  }
  const std::string choice = has_chosen_losses ? "Fails at once by choice. " : "";
  if (troubled == 0)
    return choice + paint(Ink::green, has_chosen_losses ? "Nothing needs to change."
                                                        : "All is well: nothing needs to change.");
  const std::size_t changes = review.changes.size();
  return choice + paint(Ink::red, fmt::format("Trouble in {} of {} scenarios.", troubled, played)) +
         (changes == 0 ? "" : fmt::format(" {} change{} would help.", changes, changes == 1 ? "" : "s"));
}

std::string findings_as_text(const Rehearsal& rehearsal, const Review& review) {
  std::string text = verdict_of(review) + "\n";
  for (std::size_t i = 0; i < review.findings.size(); ++i)
    text += labelled(rehearsal.scenarios[i].name,
                     summary_of(review.findings[i]) + outlook_of(review, review.findings[i]));
  return text;
}

std::string advice_as_text(const Rehearsal& rehearsal, const Review& review) {
  // No two changes have a key in common, so a few are as easy to merge one by one.
  constexpr std::size_t most_without_a_sum = 3;
  std::string text;
  for (std::size_t i = 0; i < review.changes.size(); ++i)
    text += change_as_text(rehearsal, review.changes[i], i + 1);
  if (review.changes.size() > most_without_a_sum) text += "\n  All together:\n" + yaml_as_text(review.yaml);
  if (!review.is_complete) {
    text += rehearsal.reviews.size() > 1
                ? "\n  The search for changes was stopped early. --route gives all its time to one route.\n"
                : "\n  The search for changes was stopped early. Make these and run it again, or play fewer "
                  "requests.\n";
  }
  return text;
}

// Says each note once, and names the routes of one that does not hold for them all.
std::string notes_as_text(const std::vector<const Review*>& reviews) {
  std::string shared;
  std::string own;
  for (const Review* review : reviews) {
    std::string rest;
    for (const std::string& note : review->role.notes) {
      const auto has_it = [&](const Review* other) {
        return std::ranges::count(other->role.notes, note) > 0;
      };
      if (!std::ranges::all_of(reviews, has_it)) {
        rest += " " + note;
      } else if (review == reviews.front()) {
        shared += (shared.empty() ? "" : " ") + note;
      }
    }
    if (!rest.empty()) own += labelled("note", "Of " + names_as_text(review->role.routes) + ":" + rest);
  }
  return (shared.empty() ? "" : labelled("note", shared)) + own;
}

// Policies that differ may still come out the same, and then share a report.
std::string reviews_as_text(const Rehearsal& rehearsal) {
  const std::vector<Review>& reviews = rehearsal.reviews;
  std::vector<std::string> reports(reviews.size());
  for (std::size_t i = 0; i < reviews.size(); ++i)
    reports[i] = findings_as_text(rehearsal, reviews[i]) + advice_as_text(rehearsal, reviews[i]);
  std::string text;
  for (std::size_t i = 0; i < reviews.size(); ++i) {
    if (reports[i].empty()) continue;
    std::vector<const Review*> alike;
    std::vector<const config::Route*> routes;
    for (std::size_t j = i; j < reviews.size(); ++j) {
      if (reports[j] != reports[i]) continue;
      alike.push_back(&reviews[j]);
      routes.insert(routes.end(), reviews[j].role.routes.begin(), reviews[j].role.routes.end());
      if (j > i) reports[j].clear();
    }
    text += "\n" + paint(Ink::bold, names_as_text(routes)) + ": " + findings_as_text(rehearsal, reviews[i]) +
            notes_as_text(alike) + advice_as_text(rehearsal, reviews[i]);
  }
  return text;
}

std::string closing_of(const Rehearsal& rehearsal) {
  std::string text =
      "Each route is played alone. Requests are GETs unless said otherwise: a POST with no key is not resent "
      "after a bare 503.";
  if (std::ranges::all_of(rehearsal.reviews, [](const Review& review) { return review.changes.empty(); }))
    return text;
  text +=
      " Attempts are the mean for a request, and the p95 is of the time that requests took: compare it with "
      "your clients' timeout. Merge a change into its route, in place of any key that sets the same thing; a "
      "bare upstream URL moves under url.";
  return rehearsal.has_inheritors ? text +
                                        " The default route is the top level, which the other routes "
                                        "inherit, so rehearse again after changing it."
                                  : text;
}

}  // namespace

std::string summary_of(const Finding& finding) {
  const Figures& figures = finding.figures;
  if (!finding.is_played) return "Not played: the upstream has one endpoint.";
  if (figures.is_cut_short) {
    return figures.multiplies
               ? "Multiplies load: it retries so often that the play was stopped."
               : "Too many requests wait for too long to be played to the end. Lower --load or --outage.";
  }
  std::string text = !figures.loses && !figures.multiplies && figures.handed_over == 0 ? "Fine." : "";
  const auto add = [&](const std::string& sentence) { text += (text.empty() ? "" : " ") + sentence; };
  if (figures.lost > 0) add(losses_as_text(finding));
  if (figures.handed_over > 0)
    add(fmt::format("Hands {} of {} to on_failure.", with_commas(figures.handed_over),
                    with_commas(figures.requests)));
  if (figures.multiplies) add(fmt::format("Multiplies load: {:.2f} attempts a request.", figures.attempts));
  return text;
}

std::string rehearsal_as_text(const Rehearsal& rehearsal) {
  std::string text = paint(Ink::bold, "scenarios") + "\n";
  for (const Scenario& scenario : rehearsal.scenarios) text += labelled(scenario.name, scenario.story);
  text += reviews_as_text(rehearsal);
  if (!rehearsal.left_out.empty())
    text += "\n" + wrapped("There are too many policies to play them all. Use --route for " +
                           names_as_text(rehearsal.left_out) + ".");
  return text + "\n" + wrapped(closing_of(rehearsal));
}

}  // namespace retry_proxy::cli
