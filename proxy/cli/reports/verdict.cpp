#include "proxy/cli/reports/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policies/grpc_status.hpp"
#include "policies/retry/matcher.hpp"
#include "policies/retry/request_run.hpp"
#include "proxy/cli/reports/route_report.hpp"
#include "proxy/cli/reports/terminal.hpp"
#include "proxy/exchange/itinerary.hpp"
#include "proxy/exchange/problems.hpp"
#include "proxy/message/grpc.hpp"

// A RequestRun decides; this file only finds words for what it decided.
namespace retry_proxy::cli {
namespace {

std::string why_retryable_or_not(const config::Route& route, const Evidence& evidence,
                                 const Outcome& outcome) {
  const Matcher* listed = find_retry_on(route.retry, evidence);
  if (outcome.fails_over)
    return "fail_over_on takes it: " + matcher_as_text(route, *find_fail_over_on(route.retry, evidence));
  if (outcome.vetoed) return "the upstream said not to retry";
  if (outcome.retryable && evidence.stream_failed) {
    const char* fault = is_timeout(evidence.fault) ? "a timeout" : "a cut";
    return fmt::format("stream takes it: {} came before any content",
                       evidence.fault == Fault::none ? "an error event" : fault);
  }
  if (outcome.retryable) {
    return listed != nullptr ? "retry_on takes it: " + matcher_as_text(route, *listed)
                             : "the upstream asked for a retry";
  }
  const Matcher* excluded = find_retry_unless(route.retry, evidence);
  return excluded != nullptr ? "retry_unless rules it out: " + matcher_as_text(route, *excluded)
                             : "nothing in retry_on takes it";
}

std::string why_safe_or_not(const RetryPolicy& policy, const std::string& method, std::string_view key_header,
                            Reach reach) {
  if (may_always_resend({}, method, false)) return method + " may always be resent";
  if (!key_header.empty()) return "the request has " + with_article(key_header) + ", so it may be resent";
  if (policy.idempotent) return "the route says idempotent: true, so the request may be resent";
  if (reach == Reach::not_sent) return "the upstream never got the request, so it may be resent";
  if (reach == Reach::turned_away) return "the upstream turned the request away, so it may be resent";
  const std::string keys = key_headers_as_text(policy);
  return "the upstream may have acted on this " + method + "; " + (keys.empty() ? "" : keys + " header or ") +
         "idempotent: true would allow a resend";
}

std::string why_that_wait(const RetryPolicy& policy, const Outcome& outcome) {
  if (!outcome.hint) return "the wait comes from the backoff";
  const Duration cap = policy.backoff.max_delay;
  return "the upstream asked for a wait of " + format_duration(*outcome.hint) +
         (*outcome.hint > cap ? ", which is over max_delay (" + format_duration(cap) + ")" : "");
}

// Drives a run through one attempt that ends at once, with the shortest wait that jitter could draw.
struct Rehearsal final : Requester {
  Rehearsal(const Question& question, const config::Route& route, const config::Route* next_route,
            const Outcome& outcome)
      : next(next_route),
        itinerary(question.request, {}),
        run(*this, {}, itinerary.enter(route, nullptr, false, {}), {}) {
    const Action first = run.advance({});
    const auto* send = std::get_if<Send>(&first);
    was_sent = send != nullptr;
    if (was_sent)
      retry = run.on_attempt_end({send->number, outcome, question.response.head.status}, {}).retry;
  }
  Duration draw(Duration low, Duration high) override {
    spread = high - low;
    return low;
  }
  Alternative alternative() const override { return itinerary.alternative(next); }

  const config::Route* next;
  Itinerary itinerary;
  RequestRun run;
  Duration spread{0};
  bool was_sent = false;
  std::optional<Decision> retry;
};

std::string own_error_as_text(const RequestHead& request, Fault fault) {
  const Problem problem = problem_of(Failure{fault});
  return grpc_form_of(request.fields) == GrpcForm::none
             ? fmt::format("the client gets a {}", problem.status)
             : fmt::format("the client gets the gRPC status {}", grpc_status_name(grpc_status_of(problem)));
}

std::string what_the_client_gets(const RequestHead& request, Fault fault, const Deliver& ending) {
  const std::string failure =
      fault == Fault::none ? "the client gets this response" : own_error_as_text(request, fault);
  return failure + (ending.skipped_fallback ? "; on_failure is skipped, as it could repeat the effect" : "");
}

std::string where_it_goes(const Question& question, const config::Route& route, Rehearsal& rehearsal,
                          Handover kind) {
  const bool continues = kind == Handover::route;
  const config::Route* next = rehearsal.next;
  const config::Upstream* other = continues ? next->upstream.get() : route.fallback_upstream();
  std::string text = continues ? "route " + displayable(next->name) + " takes the request"
                               : on_failure_as_text(route.on_failure);
  if (other == nullptr || route.upstream == nullptr || !has_credentials(question.request)) return text;
  Itinerary& itinerary = rehearsal.itinerary;
  continues ? itinerary.enter(*next, nullptr, false, {}) : itinerary.fall_back({}, {});
  const bool shown = std::ranges::any_of(other->endpoints, [&](const config::Endpoint& endpoint) {
    return itinerary.shows_credentials_to(endpoint);
  });
  return text + (shown ? ", with" : ", without") + " the client's credentials";
}

}  // namespace

Verdict judge(const Question& question, const config::Route& route, const config::Route* next) {
  const RetryPolicy& policy = route.retry;
  const RequestHead& request = question.request;
  std::string searched_text;
  const Evidence evidence = question.evidence(policy, searched_text);
  const Outcome outcome = assess(policy, evidence, std::chrono::system_clock::now());
  Rehearsal rehearsal(question, route, next, outcome);
  if (!rehearsal.was_sent) {
    return {.failed = true,
            .stop = Stop::deadline,
            .reasons = {"the request has no time left, so it is not sent"},
            .then = own_error_as_text(request, Fault::attempt_timeout)};
  }

  Verdict verdict{
      .failed = outcome.failed,
      .reasons = {outcome.failed ? why_retryable_or_not(route, evidence, outcome) : "it is a success"}};
  bool is_out_of_patience = false;
  if (!rehearsal.retry) {
    const Action action = rehearsal.run.advance({});
    const auto* fall_back = std::get_if<FallBack>(&action);
    const Deliver& ending = fall_back != nullptr ? fall_back->otherwise : std::get<Deliver>(action);
    verdict.stop = ending.stop;
    is_out_of_patience = ending.fail_over == FailOverCause::time;
    verdict.then = fall_back != nullptr ? where_it_goes(question, route, rehearsal, fall_back->kind)
                                        : what_the_client_gets(request, evidence.fault, ending);
  }
  if (!outcome.failed) return verdict;

  const std::string_view key_header = idempotency_header_of(request, policy, route.upstream.get());
  const auto add = [&verdict](const std::string& reason) {
    verdict.reasons.push_back((verdict.stop ? "but " : "") + reason);
  };
  if (!verdict.stop || verdict.stop == Stop::not_idempotent) {
    add(why_safe_or_not(policy, request.method, key_header, outcome.reach));
  }
  if (!verdict.stop || verdict.stop == Stop::retry_after_too_long) {
    add(why_that_wait(policy, outcome));
  }
  if (verdict.stop == Stop::not_retryable && evidence.status == 409 && !key_header.empty() &&
      !outcome.ruled_out)
    add("a 409 is retried if it comes while an earlier attempt with this key may still be running");
  if (verdict.stop == Stop::attempts) add("the route allows one attempt");
  if (verdict.stop == Stop::retry_budget)
    add(std::string("the first wait would pass ") +
        (is_out_of_patience ? "fail_over_after" : "retry_budget"));
  if (verdict.stop == Stop::already_retried) {
    add(rehearsal.run.leg().is_retry
            ? "the request is itself a retry, by an earlier layer of the chain"
            : "X-Retry-Stop says that a later layer of the chain has spent its retries");
  }
  if (verdict.stop == Stop::deadline) add("the first wait would end after the deadline");

  if (verdict.stop) return verdict;

  const Duration shortest = rehearsal.retry->wait;
  verdict.wait = {shortest, std::min(shortest + rehearsal.spread, policy.backoff.max_delay)};
  const Duration room =
      std::min(policy.retry_budget.value_or(longest_duration),
               std::chrono::floor<Duration>(rehearsal.run.latest_end_of_wait({}) - TimePoint{}));
  if (verdict.wait->max > room) {
    verdict.wait->max = room;
    add("if jitter draws a wait over " + format_duration(room) + ", there is no time for it and no retry");
  }
  return verdict;
}

}  // namespace retry_proxy::cli
