#pragma once

#include <string>

#include "policies/retry/outcome.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy {

// A response's head, and as much of its body as must be seen before it is judged and the client is committed.
class HeldResponse {
 public:
  enum class State : std::uint8_t { wants_more, enough, cut, stalled };

  struct Terms {
    const RetryPolicy& policy;
    Timeout idle;
    // For a gRPC call that may be resent: how long its status, or else its first message, is waited for.
    Timeout grpc_patience;
  };

  // Reads the stream for as long as the rules ask.
  State fill(Task& task, UpstreamStream& stream, const Terms& terms);
  // What the policy is shown of it. The evidence refers to this response and to `text`, which it fills.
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
