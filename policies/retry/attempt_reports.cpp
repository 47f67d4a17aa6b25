#include "policies/retry/attempt_reports.hpp"

#include <algorithm>

namespace retry_proxy {

AttemptReport slot_report_of(const AttemptEnd& end) {
  using Kind = AttemptReport::Kind;
  const Outcome& outcome = end.outcome;
  if (end.injected != Injected::nothing) return unused_pass;
  // One caller's quota is no reason to hold up the rest.
  if ((end.is_blameless && end.status == 0) || outcome.label == "rate_limit") return unused_pass;
  if (outcome.unfinished && outcome.label == "timeout") return {Kind::abandoned};
  // Whatever the policy retries, these say nothing of how long the work takes.
  return {outcome.failed && (end.status == 0 || end.status >= 500 || outcome.reach == Reach::turned_away)
              ? Kind::failure
              : Kind::success};
}

AttemptReport quota_report_of(const AttemptEnd& end, const RetryPolicy& policy) {
  const Outcome& outcome = end.outcome;
  if (end.injected == Injected::failure) return unused_pass;
  if (outcome.reach == Reach::not_sent) return {.kind = AttemptReport::Kind::failure, .was_sent = false};
  const bool is_refusal = outcome.label == "rate_limit";
  // Going slower would not avoid a 429 that is not worth waiting out, as for an empty account.
  const bool is_final = outcome.ruled_out || outcome.vetoed || (outcome.fails_over && !outcome.hint);
  const bool is_telling = end.status != 0 && !(is_refusal && is_final);
  return {.kind = is_telling ? AttemptReport::Kind::success : AttemptReport::Kind::abandoned,
          .hint = std::min(outcome.hint.value_or(Duration{0}), policy.backoff.max_delay),
          .is_rate_limit = is_telling && is_refusal,
          .quotas = end.quotas};
}

AttemptReport with_symptom(AttemptReport report, const AttemptEnd& end) {
  if (!end.outcome.failed) return report;
  report.status = end.status;
  report.grpc_status = end.grpc_status;
  report.fault = describe(end.outcome.fault);
  report.is_injected = end.injected == Injected::failure;
  return report;
}

}  // namespace retry_proxy
