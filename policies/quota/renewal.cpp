#include "policies/quota/renewal.hpp"

#include <algorithm>
#include <cmath>

namespace retry_proxy {
namespace {

constexpr Seconds long_window{5};

// Providers choose whole seconds, and the last few milliseconds of a reading are noise.
Seconds in_whole_seconds(Seconds least) { return Seconds{std::max(std::ceil(least.count() - 0.05), 1.0)}; }

}  // namespace

void Renewal::observe(const QuotaReport& report, double limit, Seconds reset, Seconds took) {
  if (report.reset) {
    // An attempt may have spent this long on a new connection before the provider saw it.
    const Seconds on_the_way = report.is_reset_dated ? std::min<Seconds>(took, Duration{300}) : Seconds{0};
    const Range range{reset - report.reset_error - on_the_way, reset + report.reset_error};
    // A second too few is the worse mistake in a long window, and a second too many in a short one.
    const bool is_blurred = report.is_reset_dated && reset < long_window;
    window_ = std::max(window_, in_whole_seconds(is_blurred ? range.least : reset));
    resets_ = {std::min(resets_.least, range.most), std::max(resets_.most, range.least)};
    test_bucket(report, limit, range);
  }
  const bool has_grown = resets_.most > 2 * resets_.least && filling_.most < 2 * filling_.least;
  is_bucket_ = report.reset && doubt_ < 1 && (report.is_usually_bucket || has_grown);
  period_ = report.window ? Seconds(*report.window) : (is_bucket_ ? time_to_fill() : window_);
}

bool Renewal::is_settled() const {
  const bool is_borne_out = resets_.most > 4 * resets_.least || period_ < 2 * resets_.most;
  return !is_bucket_ || (is_borne_out && filling_.most < 1.5 * filling_.least);
}

void Renewal::test_bucket(const QuotaReport& report, double limit, Range reset) {
  // What remains is rounded down, and a count of tokens often by more than one.
  const double rounding = report.counts_requests ? 0 : limit / 50;
  const double used = limit - report.remaining;
  const Range own{reset.least * limit / std::max(used + rounding, 1.0) * 0.97,
                  used > 1 + rounding ? reset.most * limit / (used - 1 - rounding) * 1.03 : longest_duration};
  const Seconds least = std::max(own.least, resets_.most * 0.97);
  filling_ = {std::max(filling_.least, least), std::min(filling_.most, own.most)};
  const bool fits_window = !report.window || (least <= *report.window && *report.window <= own.most);
  if (filling_.least <= filling_.most && fits_window) {
    doubt_ *= 0.995;
  } else {
    doubt_ = std::min(doubt_ + 1.1, 8.0);
    filling_ = {least, std::max(least, own.most)};
  }
}

Seconds Renewal::time_to_fill() const {
  if (filling_.most > 2 * filling_.least) return in_whole_seconds(filling_.least);
  for (const double usual : {1, 10, 60, 3'600, 86'400}) {
    if (filling_.least.count() <= usual && usual <= filling_.most.count()) return Seconds{usual};
  }
  return std::max<Seconds>((filling_.least + filling_.most) / 2, Duration{1});
}

}  // namespace retry_proxy
