#include "policies/release_window.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

constexpr double kept_after_cut = 0.9;
constexpr double growth_when_behind = 0.25;
constexpr Duration review_interval{1'000};

}  // namespace

void ReleaseWindow::grow(std::size_t backlog, TimePoint now) {
  if (doubling_) {
    size_ += 1;
    return;
  }
  review(backlog, now);
  size_ += std::max(1 / size_, falling_behind_ ? growth_when_behind : 0);
  if (successes_until_next_cut_ > 0) --successes_until_next_cut_;
}

void ReleaseWindow::shrink(int in_flight) {
  doubling_ = false;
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
