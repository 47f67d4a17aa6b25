#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "policies/time.hpp"

namespace retry_proxy::http2 {

// What the intakes of one connection share.
struct WideWindows {
  std::size_t in_use = 0;
  // How many more responses are expected to be large, because a recent one was.
  int head_starts = 0;
};

// A stream's incoming body, and the window that bounds it. A piece counts against the window until the next
// is asked for, so the window also bounds the copy that a slow receiver has yet to take.
class Intake {
 public:
  static constexpr std::size_t first_window = 64 << 10;
  // For a stream that is read as fast as it comes.
  static constexpr std::size_t wide_window = 256 << 10;
  // On one connection. A window cannot be taken back, so half are kept for bodies that have proved long:
  // most readers that stall do so sooner.
  static constexpr std::size_t most_wide_windows = 16;
  static constexpr std::uint64_t long_body = 2 << 20;

  explicit Intake(WideWindows& wide) : wide_(wide) {}
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;

  void expect(std::optional<std::uint64_t> length) { length_ = length; }
  void append(std::string_view bytes);
  bool empty() const { return chunks_.empty(); }
  // Returns the next piece, and there must be one. It lasts until the next call on any intake of the thread.
  std::string_view take();
  // Call this before take(), with what the peer may still send. Returns the credit to give it now, if any.
  std::size_t grant(std::size_t peers_credit, TimePoint now);
  // Widens the window before the body begins, if it is likely to be large. That saves it a round trip.
  bool take_head_start();
  // Lets another stream have the wide window. Call it once the body is over, or the stream is left.
  void narrow();

 private:
  std::size_t room_for(std::size_t arrived) const;
  void widen_if_earned(TimePoint now);
  bool widen();

  WideWindows& wide_;
  boost::container::small_vector<std::vector<char>, 1> chunks_;
  std::optional<std::uint64_t> length_;
  std::size_t window_ = first_window;
  std::uint64_t received_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t allowed_ = first_window;  // how far into the body the peer has been let go
  std::uint64_t taken_at_last_wait_ = 0;
  std::uint64_t taken_before_lap_ = 0;
  TimePoint lap_began_;
};

}  // namespace retry_proxy::http2
