#include "proxy/cli/reports/verdict.hpp"

#include <fmt/core.h>

#include "policies/matcher.hpp"
#include "proxy/cli/reports/route_report.hpp"
#include "proxy/cli/reports/terminal.hpp"
#include "proxy/exchange/deadline.hpp"
#include "proxy/exchange/forwarding.hpp"

// The machines decide; this file only finds words for what they decided.
namespace retry_proxy::cli {
namespace {

std::string why_retryable_or_not(const config::Route& route, const Evidence& evidence,
                                 const Outcome& outcome) {
  const Matcher* listed = find_retry_on(route.retry, evidence);
  if (outcome.vetoed) return "the upstream said not to retry";
  if (outcome.retryable) {
    return listed != nullptr ? "retry_on takes it: " + matcher_as_text(route, *listed)
                             : "the upstream asked for a retry";
  }
  const Matcher* excluded = find_retry_unless(route.retry, evidence);
  return excluded != nullptr ? "retry_unless rules it out: " + matcher_as_text(route, *excluded)
                             : "nothing in retry_on takes it";
}

std::string why_safe_or_not(const RetryPolicy& policy, const std::string& method, bool has_key, Reach reach) {
  if (may_always_resend({}, method, false)) return method + " may always be resent";
  if (has_key) return "the request has an Idempotency-Key, so it may be resent";
  if (policy.idempotent) return "the route says idempotent: true, so the request may be resent";
  if (reach == Reach::not_sent) return "the upstream never got the request, so it may be resent";
  if (reach == Reach::turned_away) return "the upstream turned the request away, so it may be resent";
  return "the upstream may have acted on this " + method +
         "; an Idempotency-Key header or idempotent: true would allow a resend";
}

std::string why_that_wait(const RetryPolicy& policy, const Outcome& outcome) {
  if (!outcome.hint) return "the wait comes from the backoff";
  const Duration cap = policy.backoff.max_delay;
  return "the upstream asked for a wait of " + format_duration(*outcome.hint) +
         (*outcome.hint > cap ? ", which is over max_delay (" + format_duration(cap) + ")" : "");
}

std::string what_the_client_gets(const config::Route& route, const config::Route* next,
                                 const Evidence& evidence, const Outcome& outcome, bool may_resend) {
  const config::OnFailure& action = route.on_failure;
  if (outcome.invites_retry() && !std::holds_alternative<config::StopOnFailure>(action)) {
    if (std::holds_alternative<config::ContinueOnFailure>(action)) {
      if (may_resend && next != nullptr) return "route " + displayable(next->name) + " takes the request";
    } else if (may_resend || std::holds_alternative<config::FallbackResponse>(action)) {
      return on_failure_as_text(action);
    }
  }
  if (evidence.fault == Fault::none) return "the client gets this response";
  return fmt::format("the client gets a {}", is_timeout(evidence.fault) ? 504 : 502);
}

}  // namespace

Verdict judge(const Question& question, const config::Route& route, const config::Route* next) {
  const RetryPolicy& policy = route.retry;
  const RequestHead& request = question.request;
  const Evidence evidence = question.evidence();
  const Outcome outcome = assess(policy, evidence, std::chrono::system_clock::now());
  if (!outcome.failed) {
    return {.reasons = {"it is a success"},
            .then = what_the_client_gets(route, next, evidence, outcome, false)};
  }

  const bool has_key = carries_idempotency_key(route, request);
  const bool always_resendable = may_always_resend(policy, request.method, has_key);
  const TimePoint deadline = Deadlines(request, TimePoint{}, route.timeouts, TimePoint{}).for_waits();
  RetryRun run(policy, always_resendable, deadline);
  Duration spread{0};
  const Decision shortest = run.after_failure(outcome, {}, [&spread](Duration low, Duration high) {
    spread = high - low;
    return low;
  });

  Verdict verdict{
      .failed = true, .stop = shortest.stop, .reasons = {why_retryable_or_not(route, evidence, outcome)}};
  const auto add = [&verdict](const std::string& reason) {
    verdict.reasons.push_back((verdict.stop ? "but " : "") + reason);
  };
  if (!shortest.stop || shortest.stop == Stop::not_idempotent) {
    add(why_safe_or_not(policy, request.method, has_key, outcome.reach));
  }
  if (!shortest.stop || shortest.stop == Stop::retry_after_too_long) {
    add(why_that_wait(policy, outcome));
  }
  if (shortest.stop == Stop::attempts) add("the route allows one attempt");
  if (shortest.stop == Stop::retry_budget) add("the first wait would pass retry_budget");
  if (shortest.stop == Stop::deadline) add("the first wait would end after the deadline");

  if (shortest.stop) {
    verdict.then = what_the_client_gets(route, next, evidence, outcome, run.may_resend(outcome));
    return verdict;
  }
  verdict.wait = {shortest.wait, std::min(shortest.wait + spread, policy.backoff.max_delay)};
  const Duration room = std::min(policy.retry_budget.value_or(longest_duration),
                                 std::chrono::floor<Duration>(deadline - TimePoint{}));
  if (verdict.wait->max > room) {
    verdict.wait->max = room;
    add("if jitter draws a wait over " + format_duration(room) + ", there is no time for it and no retry");
  }
  return verdict;
}

}  // namespace retry_proxy::cli
