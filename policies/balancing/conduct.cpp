#include "policies/balancing/conduct.hpp"

#include <algorithm>
#include <cmath>

namespace retry_proxy {
namespace {

constexpr double most_attempts = 128;
constexpr int most_attempts_timed = 32;
// One blip fails all that is in flight, so a long run is little more evidence than a short one.
constexpr int most_strikes_in_a_run = 2;
// Two equal endpoints differ by this much about once in a million windows.
constexpr double least_log_likelihood_ratio = 12;

double log_likelihood(const Conduct& conduct) {
  const auto term = [&](double count) { return count > 0 ? count * std::log(count / conduct.attempts) : 0; };
  return term(conduct.strikes) + term(conduct.attempts - conduct.strikes);
}

}  // namespace

void Strikes::add(const Strike& strike, std::uint64_t latest_attempt, TimePoint now) {
  if (count == 0) *this = {.last = strike, .first_after = latest_attempt, .first_at = now};
  count = std::min(count + 1, INT16_MAX);
  if (strike.cause == Strike::Cause::late) late = std::min(late + 1, count);
  is_about_one_kind =
      is_about_one_kind && strike.kind == last.kind && strike.cause != Strike::Cause::unreachable;
  last = strike;
  last_after = latest_attempt;
  last_at = now;
}

void Conduct::note_success(int strikes_before) {
  const int counted = std::min(strikes_before, most_strikes_in_a_run);
  attempts += counted + 1;
  strikes += counted;
  if (attempts >= most_attempts) *this = {attempts / 2, strikes / 2};
}

void Conduct::operator+=(const Conduct& other) {
  attempts += other.attempts;
  strikes += other.strikes;
}

bool Conduct::is_clearly_worse_than(const Conduct& peers) const {
  if (strike_share() < 2 * peers.strike_share() + 0.05) return false;
  Conduct all = peers;
  all += *this;
  return log_likelihood(*this) + log_likelihood(peers) - log_likelihood(all) > least_log_likelihood_ratio;
}

void Lateness::note(bool is_late) {
  attempts = std::min(attempts + 1, most_attempts_timed);
  share += ((is_late ? 1 : 0) - share) / attempts;
}

}  // namespace retry_proxy
