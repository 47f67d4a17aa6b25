#pragma once

#include <optional>
#include <string_view>

#include "policies/retry/outcome.hpp"

// Matches the evidence of an attempt against a policy's retry_on, retry_unless and fail_over_on.
namespace retry_proxy {

// Returns the word for the kind in retry_on, which has static storage.
std::string_view name_of(FailureKind kind);

// A fault, a status of 400 or more, a gRPC error or a stream's error event: a failure under every policy.
bool is_plain_failure(const Evidence& evidence);
bool is_of_kind(FailureKind kind, const Evidence& evidence);

bool names_status(const Matcher& matcher, int status);

// The first item of retry_on that takes this, or null. Only an item that names its status takes a success.
const Matcher* find_retry_on(const RetryPolicy& policy, const Evidence& evidence);
// The same for fail_over_on.
const Matcher* find_fail_over_on(const RetryPolicy& policy, const Evidence& evidence);
// The first item of retry_unless that takes this failure, or null.
const Matcher* find_retry_unless(const RetryPolicy& policy, const Evidence& evidence);

// What X-Should-Retry or Stripe-Should-Retry says, or a gRPC server's pushback.
std::optional<bool> upstream_advice(const Evidence& evidence);

LaterRetries later_retries(const Evidence& evidence);

}  // namespace retry_proxy
