#include "proxy/status/spells.hpp"

namespace retry_proxy::status {
namespace {

constexpr double least_failing_share = 0.05;
constexpr double least_slow_share = 0.5;
constexpr double least_bad = 3;
// A spell is over once the attempts after it would, at its share, have held this many bad ones.
constexpr double missing_bad = 5;
// Trouble that is back within this many steps has never been away.
constexpr Step longest_lull = 4;
constexpr Step longest_silence = 12;

// Returns how many of a slice's requests or attempts were bad.
using Badness = std::function<double(const Slice&)>;

double failures_in(const Slice& slice) {
  const double failed = slice.counts[Count::failed];
  return failed >= least_failing_share * slice.counts[Count::all] ? failed : 0;
}

std::optional<Spell> find_spell(std::span<const Slice> slices, const Badness& badness, double least_share,
                                Step now) {
  struct Run {
    const Slice* first = nullptr;
    const Slice* last = nullptr;
    double bad = 0;
    double all = 0;
    double good_since = 0;

    bool is_over() const { return good_since * bad >= missing_bad * all; }
  };
  Run run;
  Run found;
  for (const Slice& slice : slices) {
    const double all = slice.counts[Count::all];
    if (const double bad = badness(slice); bad > 0) {
      const bool goes_on =
          run.first != nullptr && (!run.is_over() || slice.step - run.last->step <= longest_lull);
      const Run longer{run.first, &slice, run.bad + bad, run.all + run.good_since + all};
      // Stray failures before a real spell must not water it down.
      const bool was_stray = run.bad < least_bad && longer.bad < least_share * longer.all;
      run = goes_on && !was_stray ? longer : Run{&slice, &slice, bad, all};
      if (run.bad >= least_bad && run.bad >= least_share * run.all) found = run;
    } else {
      run.good_since += all;
    }
    if (found.last != nullptr && found.last != &slice) found.good_since += all;
  }
  if (found.first == nullptr) return std::nullopt;
  return Spell{found.first->step, found.last->step, sum_up({found.first, found.last + 1}),
               found.is_over() || now - found.last->step > longest_silence};
}

}  // namespace

std::optional<Spell> find_failing_spell(std::span<const Slice> slices, Step now) {
  return find_spell(slices, failures_in, least_failing_share, now);
}

std::optional<double> usual_time(std::span<const Slice> slices) {
  std::vector<float> means;
  for (const Slice& slice : slices) {
    if (slice.counts[Count::timed] > 0 && failures_in(slice) == 0) means.push_back(slice.mean);
  }
  if (means.empty()) return std::nullopt;
  const auto quartile = means.begin() + std::ssize(means) / 4;
  std::ranges::nth_element(means, quartile);
  return *quartile;
}

std::optional<Spell> find_slow_spell(std::span<const Slice> slices, double usual, Step now) {
  const double slow = std::max(4 * usual, usual + 0.1);
  const auto slow_ones = [slow](const Slice& slice) -> double {
    return slice.mean >= slow ? slice.counts[Count::timed] : 0;
  };
  return find_spell(slices, slow_ones, least_slow_share, now);
}

}  // namespace retry_proxy::status
