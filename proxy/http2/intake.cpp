#include "proxy/http2/intake.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace retry_proxy::http2 {
namespace {

constexpr std::size_t largest_chunk = 64 << 10;
// A first frame under this size is most likely all that comes before the next read.
constexpr std::size_t small_frame = 8 << 10;
// A stream that takes longer than this over half of its first window is not held back by that.
constexpr Duration longest_lap{1'000};
// Each costs a frame, so a connection that carries only small responses gives none.
constexpr int head_starts_after_large_body = 16;

}  // namespace

void Intake::append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (empty() || chunks_.back().size() == chunks_.back().capacity()) {
      const std::size_t room = room_for(bytes.size());
      chunks_.emplace_back().reserve(room);
    }
    std::vector<char>& chunk = chunks_.back();
    const std::string_view part = bytes.substr(0, chunk.capacity() - chunk.size());
    chunk.insert(chunk.end(), part.begin(), part.end());
    received_ += part.size();
    bytes.remove_prefix(part.size());
  }
}

// Room is made only for what the peer may send, so the chunks together fit in the window too.
std::size_t Intake::room_for(std::size_t arrived) const {
  if (empty() && arrived < small_frame) return arrived;
  const std::uint64_t credit = allowed_ - std::min(allowed_, received_);
  const std::uint64_t likely = length_ ? *length_ - std::min(*length_, received_) : received_;
  return std::min<std::uint64_t>(std::max<std::uint64_t>(std::min(credit, likely), arrived), largest_chunk);
}

std::string_view Intake::take() {
  assert(!empty());
  // Sinks take their bytes at once. A stream that kept the piece would hold it twice while it waits.
  thread_local std::vector<char> lent;
  lent = std::move(chunks_.front());
  chunks_.erase(chunks_.begin());
  taken_ += lent.size();
  if (taken_ > first_window) wide_.head_starts = head_starts_after_large_body;
  return {lent.data(), lent.size()};
}

std::size_t Intake::grant(std::size_t peers_credit, TimePoint now) {
  if (window_ == first_window && empty()) widen_if_earned(now);
  const std::size_t used = received_ - taken_ + peers_credit;
  if (used + std::min(window_ / 2, largest_chunk) > window_) return 0;
  allowed_ = taken_ + window_;
  return window_ - used;
}

void Intake::widen_if_earned(TimePoint now) {
  if (now - lap_began_ > longest_lap) {
    lap_began_ = now;
    taken_before_lap_ = taken_at_last_wait_;
  }
  taken_at_last_wait_ = taken_;
  if (taken_ - taken_before_lap_ >= first_window / 2) widen();
}

bool Intake::take_head_start() {
  if (wide_.head_starts == 0) return false;
  --wide_.head_starts;
  return widen();
}

bool Intake::widen() {
  const std::size_t most = taken_ >= long_body ? most_wide_windows : most_wide_windows / 2;
  if (window_ == wide_window || wide_.in_use >= most) return false;
  ++wide_.in_use;
  window_ = wide_window;
  return true;
}

void Intake::narrow() {
  if (std::exchange(window_, first_window) == wide_window) --wide_.in_use;
}

}  // namespace retry_proxy::http2
