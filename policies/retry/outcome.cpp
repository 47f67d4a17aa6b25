#include "policies/retry/outcome.hpp"

#include <algorithm>
#include <array>

#include "policies/retry/matcher.hpp"
#include "policies/retry/retry_after.hpp"

namespace retry_proxy {
namespace {

std::string_view label_of(const Evidence& evidence) {
  // A 504 is both a timeout and a server error. The order makes it count as a timeout.
  for (const auto kind :
       {FailureKind::network, FailureKind::timeout, FailureKind::rate_limit, FailureKind::server_error}) {
    if (is_of_kind(kind, evidence)) return name_of(kind);
  }
  return "other";
}

// Whether the status shows that the request was not processed. A 503 without a hint does not, because
// gateways send it for requests that ran.
bool is_refusal(int status, bool has_hint) {
  return status == 408 || status == 425 || status == 429 || status == 529 ||
         (has_hint && (status == 503 || status == 403));
}

// A gateway that gives up on a service says nothing of whether the service has stopped. 52x are Cloudflare's.
bool is_from_a_gateway(int status) {
  return (status >= 502 && status <= 504) || (status >= 520 && status <= 524);
}

void assess_response(const RetryPolicy& policy, const Evidence& evidence, WallTime now, Outcome& outcome) {
  const auto advice = upstream_advice(evidence);
  const auto hint =
      read_hint(policy.retry_after, evidence, is_of_kind(FailureKind::rate_limit, evidence), now);
  const bool invited = advice.value_or(false);
  outcome.retryable = outcome.retryable || invited;
  outcome.vetoed = !advice.value_or(true);
  const bool refused = is_refusal(evidence.status, hint.has_value());
  if (invited || refused) outcome.reach = Reach::turned_away;
  outcome.invited_back = invited && !refused;
  outcome.unfinished = !refused && is_from_a_gateway(evidence.status);
  if (policy.retry_after.enabled) outcome.hint = hint;
  if (policy.chain) outcome.later_retries = later_retries(evidence);
}

bool has_pattern(const Matcher& matcher) { return matcher.pattern.has_value(); }

}  // namespace

std::string_view describe(Fault fault) {
  switch (fault) {
    case Fault::none: break;
    case Fault::lookup_failed: return "name lookup failed";
    case Fault::refused: return "connection refused";
    case Fault::unreachable: return "network unreachable";
    case Fault::reset: return "connection reset";
    case Fault::closed_early: return "connection closed early";
    case Fault::malformed: return "malformed response";
    case Fault::headers_too_large: return "response headers too large";
    case Fault::stream_refused: return "stream refused";
    case Fault::out_of_resources: return "out of resources";
    case Fault::tls_failed: return "TLS failed";
    case Fault::certificate_rejected: return "certificate rejected";
    case Fault::egress_denied: return "egress proxy denied";
    case Fault::egress_failed: return "egress proxy failed";
    case Fault::connect_timeout: return "connection timeout";
    case Fault::attempt_timeout: return "attempt timeout";
    case Fault::idle_timeout: return "idle timeout";
    case Fault::content_timeout: return "content timeout";
  }
  return "no error";
}

bool is_timeout(Fault fault) {
  return fault == Fault::connect_timeout || fault == Fault::attempt_timeout || fault == Fault::idle_timeout ||
         fault == Fault::content_timeout;
}

Outcome assess(const RetryPolicy& policy, const Evidence& evidence, WallTime now) {
  // To set `stream` is to ask for these retries, whatever retry_on says.
  const bool listed = evidence.stream_failed || find_retry_on(policy, evidence) != nullptr;
  const bool fails_over = !policy.fail_over_on.empty() && find_fail_over_on(policy, evidence) != nullptr;
  if (!listed && !fails_over && !is_plain_failure(evidence)) return {};

  Outcome outcome{.failed = true,
                  .retryable = listed,
                  .fails_over = fails_over,
                  .fault = evidence.fault,
                  .label = label_of(evidence)};
  if (evidence.fault == Fault::none) {
    assess_response(policy, evidence, now, outcome);
  } else if (!evidence.sent || evidence.fault == Fault::stream_refused) {
    outcome.reach = Reach::not_sent;
  } else {
    outcome.unfinished = true;
  }
  outcome.ruled_out = find_retry_unless(policy, evidence) != nullptr;
  outcome.retryable = outcome.retryable && !outcome.ruled_out;
  return outcome;
}

bool needs_body(const RetryPolicy& policy, int status) {
  const auto names_it = [&](const Matcher& matcher) { return names_status(matcher, status); };
  const auto searches_failures = [&](const Matcher& matcher) {
    return has_pattern(matcher) && (matcher.statuses.empty() || names_it(matcher));
  };
  if (status < 400 && std::ranges::none_of(policy.retry_on, names_it) &&
      std::ranges::none_of(policy.fail_over_on, names_it))
    return false;
  const auto searches_this = [&](const Matcher& matcher) {
    return searches_failures(matcher) && (status >= 400 || names_it(matcher));
  };
  return std::ranges::any_of(policy.retry_on, searches_this) ||
         std::ranges::any_of(policy.fail_over_on, searches_this) ||
         std::ranges::any_of(policy.retry_unless, searches_failures);
}

bool has_body_patterns(const RetryPolicy& policy) {
  return policy.stream || std::ranges::any_of(policy.retry_on, has_pattern) ||
         std::ranges::any_of(policy.retry_unless, has_pattern) ||
         std::ranges::any_of(policy.fail_over_on, has_pattern);
}

bool may_always_resend(const RetryPolicy& policy, std::string_view method, bool has_idempotency_key) {
  static constexpr std::array<std::string_view, 7> idempotent_methods{"GET",     "HEAD",  "PUT",  "DELETE",
                                                                      "OPTIONS", "TRACE", "QUERY"};
  return policy.idempotent || has_idempotency_key ||
         std::ranges::find(idempotent_methods, method) != idempotent_methods.end();
}

}  // namespace retry_proxy
