#include "policies/balancing/pace.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace retry_proxy {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr double weight_of_reply = 0.2;
constexpr int most_variance_samples = 64;
constexpr double deviations = 3;
constexpr double fading_of_slowest = 1.0 / 256;
// Times this short differ by chance.
constexpr Duration jitter{2};

double log_of(Elapsed time) { return std::log(Milliseconds(time + jitter).count()); }

Elapsed time_of(double logarithm) {
  return std::chrono::ceil<Elapsed>(
      std::min<Milliseconds>(Milliseconds(std::exp(logarithm)), longest_duration));
}

}  // namespace

void UsualPace::note_reply(Pace& pace, Elapsed took) {
  const double sample = log_of(took);
  if (!usual_) {
    usual_ = best_ = sample;
    derive();
  }
  if (!pace.mean) pace = {usual_, *usual_};
  // A slow endpoint gets few requests, so one reply at the usual pace must be enough to give it another try.
  if (slowness(pace) > 1 && sample < best_ + tolerance_ / 2) pace = {sample, sample};
  // Steps from one reply to the next show the noise, and hardly that an endpoint has become slow.
  const double step = sample - pace.last;
  samples_ = std::min(samples_ + 1, most_variance_samples);
  variance_ += (step * step / 2 - variance_) / samples_;
  slowest_ = std::max(sample, slowest_ - fading_of_slowest);
  pace = {*pace.mean + weight_of_reply * (sample - *pace.mean), sample};
}

void UsualPace::set_by(std::vector<double> means) {
  if (means.empty()) return;
  const auto upper = means.begin() + std::ssize(means) / 2;
  std::ranges::nth_element(means, upper);
  const double lower = means.size() % 2 == 0 ? *std::max_element(means.begin(), upper) : *upper;
  // Between two halves, the one that has not changed is right: the other may be answering nonsense at once.
  const bool is_known = samples_ == most_variance_samples;
  usual_ = is_known && *upper - *usual_ < *usual_ - lower ? *upper : lower;
  derive();
  // The least of many means is low by chance, so it sets the standard only if it is clearly lower.
  const double least = std::ranges::min(means);
  best_ = least < *usual_ - tolerance_ ? least : *usual_;
}

void UsualPace::derive() {
  const double spread = deviations * std::sqrt(variance_);
  // This is the noise in the difference of two such averages.
  tolerance_ = std::max(std::numbers::ln2, spread * std::sqrt(2 * weight_of_reply / (2 - weight_of_reply)));
  // Where fast and slow requests are mixed, the spread reaches far beyond any reply that there has been.
  const double rare = samples_ < most_variance_samples
                          ? *usual_ + spread
                          : std::min(*usual_ + spread, slowest_ + std::numbers::ln2);
  patience_ = std::max({time_of(rare), time_of(*usual_ + std::log(4)), time_of(*usual_) + hiccup});
  reach_ = std::min(patience_, time_of(*usual_ + std::log(30)));
  mean_reply_time_ = time_of(*usual_ + variance_ / 2);
}

Elapsed UsualPace::slowest() const { return time_of(slowest_); }

double UsualPace::slowness(const Pace& pace) const {
  return pace.mean && *pace.mean > best_ + tolerance_ ? std::exp(*pace.mean - best_) : 1;
}

}  // namespace retry_proxy
