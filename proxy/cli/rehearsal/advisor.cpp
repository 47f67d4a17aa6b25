#include "proxy/cli/rehearsal/advisor.hpp"

#include <bit>

#include "proxy/cli/rehearsal/patch.hpp"
#include "proxy/cli/rehearsal/remedies.hpp"

namespace retry_proxy::cli {
namespace {

using simulation::Contender;

constexpr std::size_t most_changes = 6;
constexpr int most_easings = 12;
// One setting may hide another, so an easing that gains nothing can still be a step on the way.
constexpr int most_easings_in_vain = 3;
// Of two changes, the one with a setting more must save this share of a scenario's requests more.
constexpr double price_of_a_setting = 0.02;
// Such a limit fits the scenario's upstream rather than the user's, so `auto` must do clearly worse.
constexpr double price_of_a_stated_limit = 0.1;
// For each scenario that a change only slows, while it saves requests in another.
constexpr double price_of_slowness = 0.1;

unsigned bit_of(Knob knob) { return 1U << static_cast<unsigned>(knob); }

std::optional<std::size_t> limit_of(const Contender& policy) {
  return policy.concurrency ? policy.concurrency->limit : std::nullopt;
}

double total_harm(const std::vector<Figures>& all) {
  double harm = 0;
  for (const Figures& figures : all) harm += figures.harm;
  return harm;
}

// Looks for one change that helps in one scenario.
class Search {
 public:
  Search(Trial& trial, const Version& start, std::size_t scenario)
      : trial_(trial), start_(start), index_(scenario), scenario_(trial.scenarios()[scenario]) {}

  std::optional<Version> find() {
    const Candidate unchanged{start_.policy, start_.figures[index_]};
    for (const Remedy remedy : approaches()) {
      if (has_searched_enough()) return best_;
      Candidate candidate = unchanged;
      const std::optional<Knob> knob = remedy(candidate.policy, scenario_);
      // A throttle can only cost requests, so it is for load alone.
      if (!knob || (knob == Knob::throttle && !unchanged.figures.multiplies) || !replay(candidate)) continue;
      candidate.knobs = bit_of(*knob);
      // A circuit sees only the failures that the rest of the policy lets it, so it may act once that is
      // eased.
      if (candidate.figures != unchanged.figures || knob == Knob::circuit) consider(eased(candidate));
    }
    if (!has_searched_enough()) consider(eased(unchanged));
    return best_;
  }

 private:
  struct Candidate {
    Contender policy;
    Figures figures;
    unsigned knobs = 0;
  };

  // With very many requests, looking on for a smaller change would leave the other scenarios with none.
  bool has_searched_enough() const {
    constexpr int searches = 10;
    return best_ && trial_.effort().spent - spent_before_ > trial_.effort().most / searches;
  }

  // Returns false if no effort is left for it.
  bool replay(Candidate& candidate) {
    if (trial_.effort().is_spent()) return false;
    candidate.figures = trial_.play(candidate.policy, index_);
    return true;
  }

  // Eases whatever ends the most requests, time and again, and returns the best that this came to.
  Candidate eased(Candidate candidate) {
    Candidate best = candidate;
    for (int easings = 0, in_vain = 0;
         candidate.figures.loses && easings < most_easings && in_vain < most_easings_in_vain; ++easings) {
      std::optional<Knob> knob;
      for (const auto& [stop, count] : candidate.figures.stops) {
        if (!knob) knob = ease(stop, candidate.policy, scenario_);
      }
      if (!knob || !replay(candidate)) break;
      candidate.knobs |= bit_of(*knob);
      in_vain = candidate.figures.harm < best.figures.harm ? 0 : in_vain + 1;
      if (in_vain == 0) best = candidate;
    }
    return best;
  }

  // Takes back each setting, and then each attempt, that the gain does not need. A circuit stays, as it
  // serves the other scenarios too, and the search also goes without it.
  void trim(Candidate& candidate) {
    const double gain = start_.figures[index_].harm - candidate.figures.harm;
    const double enough = candidate.figures.harm > 0 ? candidate.figures.harm + gain / 20 : 0;
    const auto settle_for = [&](Candidate smaller) {
      const bool does =
          replay(smaller) && smaller.figures.harm <= enough && helps(start_.figures[index_], smaller.figures);
      if (does) candidate = std::move(smaller);
      return does;
    };
    for (unsigned left = candidate.knobs & ~bit_of(Knob::circuit);
         left != 0 && !std::has_single_bit(candidate.knobs); left &= left - 1) {
      const auto knob = static_cast<Knob>(std::countr_zero(left));
      Candidate smaller = candidate;
      copy_setting(knob, smaller.policy, start_.policy);
      smaller.knobs &= ~bit_of(knob);
      settle_for(std::move(smaller));
    }
    for (int too_few = start_.policy.retry.attempts; candidate.policy.retry.attempts > too_few + 1;) {
      Candidate smaller = candidate;
      const int attempts = smaller.policy.retry.attempts = (too_few + candidate.policy.retry.attempts) / 2;
      if (!settle_for(std::move(smaller))) too_few = attempts;
    }
  }

  // The other scenarios choose among the changes that help in this one, and can veto them all.
  void consider(Candidate candidate) {
    if (!helps(start_.figures[index_], candidate.figures) || trial_.effort().is_spent()) return;
    trim(candidate);
    Version version{candidate.policy, trial_.play_all(candidate.policy), candidate.knobs};
    const double harm = total_harm(version.figures);
    const bool states_limit =
        limit_of(candidate.policy) && limit_of(candidate.policy) != limit_of(start_.policy);
    double price = harm + price_of_a_setting * std::popcount(candidate.knobs) +
                   (states_limit ? price_of_a_stated_limit : 0);
    bool saves = false;
    bool slows = false;
    for (std::size_t i = 0; i < version.figures.size(); ++i) {
      const Figures& before = start_.figures[i];
      saves |= before.is_cut_short || version.figures[i].saves_requests_of(before);
      if (!version.figures[i].is_slower_than(before)) continue;
      slows = true;
      price += price_of_slowness;
    }
    if ((slows && !saves) || harm >= total_harm(start_.figures) || (best_ && price >= best_price_)) return;
    best_ = std::move(version);
    best_price_ = price;
  }

  Trial& trial_;
  const Version& start_;
  std::size_t index_;
  const Scenario& scenario_;
  std::uint64_t spent_before_ = trial_.effort().spent;
  std::optional<Version> best_;
  double best_price_ = 0;
};

// Has a bit for each scenario.
unsigned helped_by(const Version& before, const Version& after) {
  unsigned helped = 0;
  for (std::size_t i = 0; i < before.figures.size(); ++i)
    helped |= helps(before.figures[i], after.figures[i]) ? 1U << i : 0;
  return helped;
}

// Gives these settings their values from `source`, in the change at `first` and in all that build on it.
void rewrite(Trial& trial, std::vector<Version>& changes, std::size_t first, const Version& source,
             unsigned knobs) {
  for (std::size_t i = first; i < changes.size(); ++i) {
    for (unsigned left = knobs; left != 0; left &= left - 1)
      copy_setting(static_cast<Knob>(std::countr_zero(left)), changes[i].policy, source.policy);
    changes[i].figures = i + 1 == changes.size() ? source.figures : trial.play_all(changes[i].policy);
  }
}

// Takes back those of a change's settings that a later one has made needless.
void prune(Trial& trial, const Version& route, std::vector<Version>& changes, std::size_t index,
           unsigned knobs) {
  for (; knobs != 0 && !trial.effort().is_spent(); knobs &= knobs - 1) {
    const auto knob = static_cast<Knob>(std::countr_zero(knobs));
    Version smaller = changes.back();
    // It is the first delay that slows requests, while the longest may still be needed for hints.
    Duration& delay = smaller.policy.retry.backoff.initial_delay;
    const bool is_partly = knob == Knob::delays && delay != route.policy.retry.backoff.initial_delay;
    if (is_partly) {
      delay = route.policy.retry.backoff.initial_delay;
    } else {
      copy_setting(knob, smaller.policy, route.policy);
    }
    smaller.figures = trial.play_all(smaller.policy);
    if (total_harm(smaller.figures) > total_harm(changes.back().figures)) continue;
    rewrite(trial, changes, index, smaller, bit_of(knob));
    if (!is_partly) changes[index].knobs &= ~bit_of(knob);
  }
}

// A change becomes part of the first one that has any of its settings, so that no key is advised twice. So
// does one that only finishes an earlier one's work, unless it has a cost that the reader must weigh apart.
void add_change(Trial& trial, const Version& route, std::vector<Version>& changes, const Version& change) {
  const auto before = [&](std::size_t i) -> const Version& { return i > 0 ? changes[i - 1] : route; };
  const Version& latest = before(changes.size());
  const unsigned helped = helped_by(latest, change);
  const bool is_free = costs_of(latest.policy, change.policy).empty();
  std::size_t first = 0;
  while (first < changes.size() && (changes[first].knobs & change.knobs) == 0) ++first;
  if (first == changes.size() && is_free) {
    first = 0;
    while (first < changes.size() && (helped & ~helped_by(before(first), changes[first])) != 0) ++first;
  }
  if (first == changes.size()) return changes.push_back(change);

  const unsigned older_knobs = changes[first].knobs & ~change.knobs;
  for (Version& version : changes) version.knobs &= ~change.knobs;
  changes[first].knobs |= change.knobs;
  rewrite(trial, changes, first, change, change.knobs);
  prune(trial, route, changes, first, older_knobs);
  // One that no longer helps by itself is joined to a neighbour.
  for (std::size_t i = first; i < changes.size() && changes.size() > 1;) {
    if (helped_by(before(i), changes[i]) != 0) {
      ++i;
      continue;
    }
    i = std::min(i, changes.size() - 2);
    changes[i + 1].knobs |= changes[i].knobs;
    changes.erase(changes.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

}  // namespace

bool helps(const Figures& before, const Figures& after) {
  constexpr double least_gain = 0.25;
  if (before.harm == 0 || after.is_cut_short || after.harm > (1 - least_gain) * before.harm) return false;
  if (before.is_cut_short) return true;
  const bool sheds_load = before.multiplies && after.attempts < 0.9 * before.attempts;
  // Load is easy to shed by giving up.
  return after.unserved() <= before.unserved() && (sheds_load || after.saves_requests_of(before));
}

bool mends(const Figures& before, const Figures& after) {
  return helps(before, after) ||
         (before.needs_mending && !after.needs_mending && !after.is_worse_than(before));
}

Advice advise(Trial& trial, const Version& route) {
  Advice advice;
  unsigned hopeless = 0;  // a bit for each scenario
  while (true) {
    const Version& latest = advice.changes.empty() ? route : advice.changes.back();
    // The worst comes first, as what mends it often mends others.
    std::optional<std::size_t> worst;
    for (std::size_t i = 0; i < latest.figures.size(); ++i) {
      const Figures& figures = latest.figures[i];
      if (figures.needs_mending && (hopeless >> i & 1U) == 0 &&
          (!worst || figures.harm > latest.figures[*worst].harm))
        worst = i;
    }
    if (!worst) return advice;
    if (advice.changes.size() == most_changes || trial.effort().is_spent()) break;
    std::optional<Version> change = Search(trial, latest, *worst).find();
    if (change) {
      add_change(trial, route, advice.changes, *change);
      hopeless = 0;
    } else if (!trial.effort().is_spent()) {
      hopeless |= 1U << *worst;
    }
  }
  advice.is_complete = false;
  return advice;
}

}  // namespace retry_proxy::cli
