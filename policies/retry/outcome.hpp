#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "policies/policy.hpp"

// Judges one attempt: whether it failed, whether a retry could help, and how far the request got.
namespace retry_proxy {

// Why an attempt got no usable response.
enum class Fault : std::uint8_t {
  none,
  lookup_failed,
  refused,
  unreachable,
  reset,
  closed_early,
  malformed,
  headers_too_large,
  stream_refused,  // HTTP/2 reported the request unprocessed
  out_of_resources,
  tls_failed,
  certificate_rejected,
  egress_denied,  // the egress proxy wants other credentials, or forbids the destination
  egress_failed,  // it could not reach the upstream
  connect_timeout,
  attempt_timeout,
  idle_timeout,
  content_timeout,  // stream.timeout
};

// "connection refused": the words that patterns search and logs show.
std::string_view describe(Fault fault);
bool is_timeout(Fault fault);

// How far a request got, which decides whether sending it again could repeat its effect.
enum class Reach : std::uint8_t { not_sent, turned_away, perhaps_processed };

// What X-Retry-Stop says of the layers further down a chain. already_retried is `unclear`: one of them may
// have spent its retries, or they may only have seen that the request was a retry.
enum class LaterRetries : std::uint8_t { unspent, unclear, spent };

// Every value of the named response header, whatever its letter case.
using HeaderLookup = std::function<std::vector<std::string_view>(std::string_view name)>;

// What one attempt saw: a fault, or else a response.
struct Evidence {
  Fault fault = Fault::none;
  bool sent = true;  // false: the upstream is known to have got none of the request
  int status = 0;
  std::string_view reason_phrase;
  std::optional<int> grpc_status;
  HeaderLookup headers;   // may be empty
  std::string_view body;  // its start, decoded, if patterns or a hint need it
  // Under `stream`, it failed before any content: by the fault, or else by the error event in `body`.
  bool stream_failed = false;
};

// What a policy makes of the evidence.
struct Outcome {
  bool failed = false;
  bool retryable = false;  // retry_on matches or the upstream asked for a retry; retry_unless does not match
  bool vetoed = false;     // the upstream said not to retry
  bool invited_back = false;  // it counts as turned away only because the upstream asked for a retry
  bool ruled_out = false;     // retry_unless matches
  bool fails_over = false;    // fail_over_on matches
  bool unfinished = false;    // the service may still be working on it
  bool echo = false;  // a 409 that says only that another attempt with the same key is being worked on
  Fault fault = Fault::none;
  Reach reach = Reach::perhaps_processed;
  LaterRetries later_retries = LaterRetries::unspent;  // read only under `chain`
  std::optional<Duration> hint;                        // not yet capped; absent when the policy ignores hints
  // For metrics: success, network, timeout, server_error, rate_limit or other. Static storage.
  std::string_view label = "success";

  bool invites_retry() const { return retryable && !vetoed; }
};

// A success that no matcher names costs no allocation and no header lookup.
Outcome assess(const RetryPolicy& policy, const Evidence& evidence, WallTime now);

// Whether assess() would search the body of a response with this status.
bool needs_body(const RetryPolicy& policy, int status);
bool has_body_patterns(const RetryPolicy& policy);

// Whether a request may go again even though the upstream may have acted on it.
bool may_always_resend(const RetryPolicy& policy, std::string_view method, bool has_idempotency_key);

}  // namespace retry_proxy
