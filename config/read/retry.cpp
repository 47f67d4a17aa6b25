#include "config/read/readers.hpp"
#include "policies/credentials.hpp"

namespace retry_proxy::config {
namespace {

void read_attempts(const Section& retry, RetryPolicy& policy) {
  Agreed<int> attempts;
  for (const Value& value : {retry["attempts"], retry["max_attempts"]}) attempts.add(value, value.integer(0));
  assign(policy.attempts, attempts.setting());
  if (policy.attempts == 0) {
    attempts.place()->warn("0 acts as 1, as attempts counts the first try too");
    policy.attempts = 1;
  }
}

void read_budget(const Section& retry, RetryPolicy& policy) {
  Agreed<std::optional<Duration>> budget;
  const Value written = retry["retry_budget"];
  if (written.is_off()) {
    budget.add(written, std::make_optional<std::optional<Duration>>());
  } else if (const auto read = written.duration()) {
    budget.add(written, std::make_optional(read));
  }
  const Value in_ms = retry["retry_budget_ms"];
  if (const auto read = in_ms.milliseconds()) budget.add(in_ms, std::make_optional(read));
  assign(policy.retry_budget, budget.setting());
}

void read_idempotency_headers(const Value& value, RetryPolicy& policy) {
  if (!value) return;
  policy.idempotency_headers.clear();
  if (value.is_off()) return;
  if (value.is_scalar() && parse_boolean(value.text().value_or("")) == true) {
    value.expected("the names of headers, such as [Idempotency-Key], or off");
    return;
  }
  for (const Value& item : value.items()) {
    const auto name = read_header_name(item);
    if (!name) continue;
    if (is_credential(*name))
      item.error("holds a credential; name the header whose value marks one operation");
    policy.idempotency_headers.push_back(*name);
  }
}

}  // namespace

void read_retry_config(const Value& value, RetrySettings& settings) {
  if (!value) return;
  const Section retry(value, "retry_config");
  RetryPolicy& policy = settings.policy;
  read_attempts(retry, policy);
  read_waits(retry, settings);
  read_budget(retry, policy);
  if (retry["retry_on"]) policy.retry_on = read_matchers(retry["retry_on"]);
  if (policy.retry_on.empty()) policy.retry_on = RetryPolicy{}.retry_on;
  if (retry["retry_unless"]) policy.retry_unless = read_matchers(retry["retry_unless"]);
  assign(policy.idempotent, retry["idempotent"].boolean());
  read_idempotency_headers(retry["idempotency_headers"], policy);
  assign(policy.resume, retry["resume"].boolean());
  read_throttle(retry["throttle"], policy.throttle);
  read_hedge(retry["hedge"], policy.hedge);
  if (retry["hedge"] && policy.hedge && policy.attempts == 1) {
    retry["hedge"].warn("has no effect with attempts: 1, as a hedge is an attempt");
  }
  assign(settings.on_failure, read_on_failure(retry["on_failure"]));
}

}  // namespace retry_proxy::config
