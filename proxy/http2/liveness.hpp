#pragma once

#include <algorithm>

#include "policies/time.hpp"

namespace retry_proxy::http2 {

// Tells a connection that has died from one whose server is slow to reply: it says when to send a probe, and
// what a lack of answer means. Servers close a connection that probes often, so probes are few and far apart.
class Liveness {
 public:
  explicit Liveness(Timeout dead_after) : dead_after_(dead_after) {}

  void on_request(TimePoint now, bool is_the_only_one) {
    if (is_the_only_one) quiet_since_ = now;
    probes_left_ = dead_after_ ? probes_for_a_request : 0;
  }
  void on_frame(TimePoint now) {
    quiet_since_ = now;
    unanswered_since_ = doubt_at_ = never;
  }
  // The probe may be behind an upload, which the upstream is still taking.
  void on_backlog_moved(TimePoint now) {
    if (is_awaiting_answer()) unanswered_since_ = now;
  }
  // It may also be behind an upload that a relay has buffered, and is passing on slowly.
  void on_upload(TimePoint now, std::uint64_t bytes_so_far) {
    const auto buffered = static_cast<Duration::rep>(std::min(bytes_so_far, largest_buffer));
    uploads_arrive_by_ = std::max(uploads_arrive_by_, now + Duration{buffered / slowest_bytes_a_millisecond});
  }
  void on_answer() { uploads_arrive_by_ = {}; }
  void on_probe(TimePoint now) {
    --probes_left_;
    next_probe_ = now + between_probes;
    unanswered_since_ = now;
    doubt_at_ = now + quiet;
  }
  void doubt(TimePoint now) { doubt_at_ = now; }
  void trust() { doubt_at_ = never; }

  bool is_awaiting_answer() const { return unanswered_since_ != never; }
  // This holds only while a request is open.
  TimePoint probe_at() const {
    return probes_left_ > 0 && !is_awaiting_answer() ? std::max(quiet_since_ + quiet, next_probe_) : never;
  }
  // From then on, new requests are better off on another connection.
  TimePoint doubt_at() const { return doubt_at_; }
  TimePoint dead_at() const {
    return is_awaiting_answer() ? expiry(std::max(unanswered_since_, uploads_arrive_by_), dead_after_)
                                : never;
  }

 private:
  static constexpr Duration quiet{1'000};
  // Traffic Server allows 14 SETTINGS frames a minute, and Tomcat weighs them against requests and data.
  static constexpr Duration between_probes{6'000};
  static constexpr int probes_for_a_request = 2;
  static constexpr std::uint64_t largest_buffer = 2'000'000;
  static constexpr int slowest_bytes_a_millisecond = 16;

  Timeout dead_after_;
  TimePoint quiet_since_;
  TimePoint next_probe_;
  TimePoint uploads_arrive_by_;
  TimePoint unanswered_since_ = never;
  TimePoint doubt_at_ = never;
  int probes_left_ = 0;
};

}  // namespace retry_proxy::http2
