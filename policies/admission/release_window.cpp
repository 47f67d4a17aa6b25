#include "policies/admission/release_window.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

// The step past the upstream's capacity fails, so steps are smaller once they are many requests wide.
constexpr double doubles_until = 16;
// Per success. One a round trip would fail every other request at an upstream that takes one at a time.
constexpr double most_cautious_growth = 0.125;
constexpr double kept_after_cut = 0.9;
constexpr double growth_when_behind = 0.25;
constexpr Duration review_interval{1'000};

}  // namespace

void ReleaseWindow::grow(std::size_t backlog, TimePoint now) {
  if (slow_start_) {
    size_ += size_ < doubles_until ? 1 : 0.5;
    return;
  }
  review(backlog, now);
  size_ += falling_behind_ ? growth_when_behind : std::min(1 / size_, most_cautious_growth);
  if (successes_until_next_cut_ > 0) --successes_until_next_cut_;
}

void ReleaseWindow::shrink(int in_flight) {
  slow_start_ = false;
  // Those still in flight are what the upstream has shown it can take.
  size_ = std::min<double>(size_, in_flight);
  if (successes_until_next_cut_ == 0 && !falling_behind_) {
    size_ *= kept_after_cut;
    successes_until_next_cut_ = in_flight;
  }
  size_ = std::max(size_, 1.0);
}

void ReleaseWindow::review(std::size_t backlog, TimePoint now) {
  if (now < next_review_) return;
  if (backlog > 0 && backlog >= reviewed_backlog_) falling_behind_ = true;
  reviewed_backlog_ = backlog;
  next_review_ = now + review_interval;
}

}  // namespace retry_proxy
