#pragma once

#include <optional>
#include <vector>

#include "policies/time.hpp"

// How fast an upstream's endpoints reply. Times are averaged as logarithms, so that one slow request among
// fast ones moves an average by little, and "twice as slow" means the same at 2 ms as at 2 s.
namespace retry_proxy {

// Schedulers and collectors cause such a delay on any healthy machine, so nothing is late sooner.
inline constexpr Duration hiccup{50};

// One endpoint's recent reply time. Only UsualPace reads or writes it.
struct Pace {
  std::optional<double> mean;
  double last = 0;
};

// What is usual among all the endpoints, and how much it varies by chance.
class UsualPace {
 public:
  void note_reply(Pace& pace, Elapsed took);
  // The usual pace is the median of these, so a minority that is slow does not move it.
  void set_by(std::vector<double> means);

  // How many times slower than the best an endpoint is, or 1 if chance could explain it.
  double slowness(const Pace& pace) const;
  // An attempt that takes longer is late. Nothing is, until there has been a reply.
  Elapsed patience() const { return patience_; }
  // An attempt that takes longer is of another order than the usual one, however much replies vary.
  Elapsed reach() const { return reach_; }
  // Of the last few hundred replies, roughly.
  Elapsed slowest() const;
  Elapsed mean_reply_time() const { return mean_reply_time_; }

 private:
  void derive();

  std::optional<double> usual_;
  double best_ = 0;
  double variance_ = 0;
  int samples_ = 0;  // behind the variance
  double slowest_ = 0;
  double tolerance_ = 0;
  Elapsed patience_ = longest_duration;
  Elapsed reach_ = longest_duration;
  Elapsed mean_reply_time_ = Duration{1'000};
};

}  // namespace retry_proxy
