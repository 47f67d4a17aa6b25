#pragma once

#include <string>

#include "policies/retry/outcome.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy {

// A response's head, and as much of its body as must be read to judge whether the attempt failed. The client
// has been sent none of it, so a retry is still possible.
class HeldResponse {
 public:
  enum class State : std::uint8_t { wants_more, enough, cut, stalled };

  struct Terms {
    const RetryPolicy& policy;
    Timeout idle;
    // For a gRPC call that may be resent: how long its status, or else its first message, is waited for.
    Timeout grpc_patience;
  };

  // Reads on until the policy has enough to judge by. `cut` means that the body broke before that.
  State fill(Task& task, UpstreamStream& stream, const Terms& terms);
  // What the policy judges. It points into this response and into `text`, which gets the decoded body.
  Evidence evidence(const RetryPolicy& policy, std::string& text) const;
  std::optional<int> grpc_status() const;

  ResponseHead head;
  std::string bytes;
  Fields trailers;
  bool is_grpc = false;
  bool is_decoded = false;  // `bytes` have had any gzip or deflate undone already
  bool ended = false;
  TimePoint head_arrived;
  TimePoint last_heard;

 private:
  // False if the body broke.
  bool read_available(Task& task, UpstreamStream& stream);
  bool shows_first_event() const;
  Evidence evidence_of_head() const;
  bool is_judged_by_body(const RetryPolicy& policy) const;
};

}  // namespace retry_proxy
