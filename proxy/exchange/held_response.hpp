#pragma once

#include <string>

#include "policies/retry/outcome.hpp"
#include "proxy/exchange/stream_watch.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy {

// A response's head, and as much of its body as must be read to judge whether the attempt failed. The client
// has been sent none of it, so a retry is still possible.
class HeldResponse {
 public:
  // A response that states a length of up to this is read to its end.
  static constexpr std::uint64_t most_held_whole = 64 << 10;

  enum class State : std::uint8_t {
    wants_more,
    enough,
    cut,  // the body broke
    stalled,
    ended_early,      // under `stream`, it ended before any content, and not properly
    content_overdue,  // stream.timeout has passed
  };

  struct Terms {
    const RetryPolicy& policy;
    Timeout idle;
    // For a gRPC call that may be resent: how long its status, or else its first message, is waited for.
    Timeout grpc_patience;
  };

  // Reads on until the policy has enough to judge by.
  State fill(Task& task, UpstreamStream& stream, const Terms& terms);
  // What the policy judges. It points into this response and into `text`, which gets the decoded body.
  Evidence evidence(const RetryPolicy& policy, std::string& text) const;
  std::optional<int> grpc_status() const;
  // Whether `stream` applies to it.
  bool is_watched() const { return watch_ != nullptr; }
  // Frees what only the judging needed.
  void stop_watching() { watch_.reset(); }

  ResponseHead head;
  std::string bytes;
  Fields trailers;
  bool is_grpc = false;
  bool is_given = false;  // `bytes` were not read by fill(): they are the whole body, already decoded
  bool ended = false;
  TimePoint head_arrived;
  TimePoint last_heard;

 private:
  // False if the body broke.
  bool read_available(Task& task, UpstreamStream& stream);
  bool has_room() const;
  std::unique_ptr<StreamWatch> make_watch(const RetryPolicy& policy) const;
  State fill_to_content(Task& task, UpstreamStream& stream, const Terms& terms);
  bool shows_first_event() const;
  bool hides_heartbeats(Task& task) const;
  Evidence evidence_of_head() const;
  bool is_judged_by_body(const RetryPolicy& policy) const;

  std::unique_ptr<StreamWatch> watch_;
};

}  // namespace retry_proxy
