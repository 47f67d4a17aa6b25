#include "policies/retry/outcome.hpp"

#include "policies/grpc_status.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

Outcome judged(const Evidence& evidence, const RetryPolicy& policy = {}) {
  return assess(policy, evidence, {});
}

Evidence grpc(std::string_view status, Headers headers = {}) {
  Evidence evidence = response(200, std::move(headers));
  evidence.grpc_status = grpc_status_named(status).value();
  return evidence;
}

TEST_CASE("by default the four kinds are retried and nothing else") {
  for (int status = 100; status < 600; ++status) {
    CAPTURE(status);
    const Outcome outcome = judged(response(status));
    CHECK(outcome.failed == (status >= 400));
    CHECK(outcome.retryable ==
          (status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505)));
  }
  CHECK(judged({.fault = Fault::reset}).retryable);
  CHECK(judged({.fault = Fault::attempt_timeout}).retryable);
  CHECK_FALSE(judged({.fault = Fault::certificate_rejected}).retryable);
  CHECK(judged(response(403, {{"X-RateLimit-Remaining", "0"}})).retryable);
  CHECK_FALSE(judged(response(403, {{"X-RateLimit-Remaining", "10"}})).retryable);
}

TEST_CASE("each outcome has its label") {
  CHECK(judged(response(200)).label == "success");
  CHECK(judged({.fault = Fault::refused}).label == "network");
  CHECK(judged({.fault = Fault::connect_timeout}).label == "timeout");
  CHECK(judged(response(504)).label == "timeout");
  CHECK(judged(response(500)).label == "server_error");
  CHECK(judged(response(429)).label == "rate_limit");
  CHECK(judged(response(404)).label == "other");
}

TEST_CASE("only proof that the upstream did nothing makes a resend safe") {
  for (const int status : {408, 425, 429, 529}) CHECK(judged(response(status)).reach == Reach::turned_away);
  for (const int status : {403, 500, 502, 503, 504}) {
    CHECK(judged(response(status)).reach == Reach::perhaps_processed);
    const bool refusal = status == 403 || status == 503;
    CHECK((judged(response(status, {{"Retry-After", "1"}})).reach == Reach::turned_away) == refusal);
  }
  CHECK(judged(response(503, {{"Retry-After", "soon"}})).reach == Reach::perhaps_processed);
  CHECK(judged({.fault = Fault::refused, .sent = false}).reach == Reach::not_sent);
  CHECK(judged({.fault = Fault::stream_refused}).reach == Reach::not_sent);
  CHECK(judged({.fault = Fault::reset}).reach == Reach::perhaps_processed);
  CHECK(judged(grpc("resource_exhausted")).reach == Reach::perhaps_processed);

  CHECK(may_always_resend({}, "PUT", false));
  CHECK_FALSE(may_always_resend({}, "POST", false));
  CHECK_FALSE(may_always_resend({}, "get", false));
  CHECK(may_always_resend({}, "POST", true));
  CHECK(may_always_resend({.idempotent = true}, "PATCH", false));
}

TEST_CASE("gRPC errors are failures although their HTTP status is 200") {
  CHECK_FALSE(judged(grpc("OK")).failed);
  CHECK(judged(grpc("UNAVAILABLE")).label == "server_error");
  CHECK(judged(grpc("resource_exhausted")).retryable);
  CHECK(judged(grpc("aborted")).failed);
  CHECK_FALSE(judged(grpc("aborted")).retryable);
  CHECK(judged(grpc("aborted"), {.retry_on = {{.grpc_statuses = {10}}}}).retryable);
  CHECK(judged(grpc("internal", {{"grpc-message", "deadlock"}}), {.retry_on = {{.pattern = Pattern("lock")}}})
            .retryable);
  CHECK(grpc_status_name(16) == "unauthenticated");
  CHECK(grpc_status_name(17) == "unknown");
}

TEST_CASE("patterns search the status line and body, or the error's words") {
  const RetryPolicy policy{.retry_on = {{.pattern = Pattern("^409 Reason|deadlock|connection refused")}}};
  CHECK(judged(response(409), policy).retryable);
  CHECK(judged(response(400, {}, "a deadlock"), policy).retryable);
  CHECK(judged({.fault = Fault::refused}, policy).retryable);
  CHECK_FALSE(judged({.fault = Fault::reset}, policy).retryable);
  CHECK_FALSE(judged(response(200, {}, "a deadlock"), policy).failed);
  CHECK_FALSE(judged(response(400, {}, std::string(64 << 10, ' ') + "deadlock"), policy).retryable);
  CHECK(needs_body(policy, 400));
  CHECK_FALSE(needs_body(policy, 200));
  CHECK(has_body_patterns(policy));
  CHECK_FALSE(has_body_patterns({}));
}

TEST_CASE("all keys of an item must hold") {
  const RetryPolicy policy{
      .retry_on = {{.statuses = {{520, 524}}, .headers = {{"X-Cause", Pattern("^edge")}}}}};
  CHECK(judged(response(522, {{"x-cause", "edge 7"}}), policy).retryable);
  CHECK_FALSE(judged(response(525, {{"x-cause", "edge 7"}}), policy).retryable);
  CHECK_FALSE(judged(response(522, {{"x-cause", "origin"}}), policy).retryable);
  CHECK_FALSE(judged({.fault = Fault::reset}, policy).retryable);
}

TEST_CASE("an item that names a 2xx looks inside successes") {
  const RetryPolicy policy{.retry_on = {{.statuses = {{200, 200}}, .pattern = Pattern("overloaded")}}};
  const Outcome outcome = judged(response(200, {}, R"({"error":"overloaded"})"), policy);
  CHECK((outcome.failed && outcome.retryable && outcome.reach == Reach::perhaps_processed));
  CHECK_FALSE(judged(response(200, {}, "fine"), policy).failed);
  CHECK(needs_body(policy, 200));
  CHECK_FALSE(needs_body(policy, 201));
  CHECK_FALSE(needs_body(policy, 500));
}

TEST_CASE("the upstream's advice overrides retry_on, and retry_unless overrides both") {
  const Outcome invited = judged(response(400, {{"x-should-retry", "true"}}));
  CHECK((invited.retryable && invited.reach == Reach::turned_away));
  CHECK(judged(response(503, {{"Stripe-Should-Retry", "false"}})).vetoed);
  CHECK_FALSE(judged(response(200, {{"X-Should-Retry", "true"}})).failed);

  const RetryPolicy policy{
      .retry_unless = {{.statuses = {{429, 429}}, .pattern = Pattern("insufficient_quota")}}};
  CHECK(judged(response(429, {}, "slow down"), policy).retryable);
  CHECK_FALSE(judged(response(429, {{"X-Should-Retry", "true"}}, "insufficient_quota"), policy).retryable);
  CHECK(needs_body(policy, 429));
  CHECK_FALSE(needs_body(policy, 503));
}

TEST_CASE("a success looks at no header") {
  int lookups = 0;
  Evidence evidence{.status = 200};
  evidence.headers = [&](std::string_view) { return ++lookups, std::vector<std::string_view>{}; };
  CHECK_FALSE(judged(evidence).failed);
  CHECK(lookups == 0);
}

}  // namespace
}  // namespace retry_proxy::test
