#include "proxy/telemetry/known_labels.hpp"

#include <initializer_list>

#include "policies/grpc_status.hpp"
#include "policies/stop.hpp"
#include "proxy/telemetry/scoreboard.hpp"

namespace retry_proxy {
namespace {

void start_at_zero(Tally<std::string_view>& tally, std::initializer_list<std::string_view> labels,
                   bool are_possible = true) {
  if (!are_possible) return;
  for (const std::string_view label : labels) tally.add(label, 0);
}

bool can_stop(const config::Route& route, Stop reason) {
  const RetryPolicy& retry = route.retry;
  switch (reason) {
    case Stop::retry_budget: return retry.retry_budget || retry.fail_over_after;
    case Stop::retry_after_too_long: return retry.retry_after.give_up_over_max;
    case Stop::throttled: return retry.throttle.has_value();
    case Stop::circuit_open: return route.circuit_breaker || retry.fails_over();
    case Stop::overloaded: return route.upstream->concurrency.has_value();
    case Stop::rate_limited: return route.upstream->rate_limit.has_value();
    case Stop::already_retried: return retry.chain;
    default: return true;
  }
}

bool has_egress_proxy(const config::Upstream& upstream) {
  return std::ranges::any_of(upstream.endpoints, [](const auto& url) { return url.proxy.has_value(); });
}

}  // namespace

RouteCounts with_known_labels(const RouteCounts& counts, const config::Route& route) {
  static constexpr std::array<std::string_view, 5> kinds{"", "continue", "upstream", "response", "command"};
  static_assert(kinds.size() == std::variant_size_v<config::OnFailure>);
  const RetryPolicy& retry = route.retry;
  RouteCounts all;
  for (const std::string_view outcome : attempt_outcomes) all.attempts.add(outcome, 0);
  start_at_zero(all.retries, {"network", "timeout", "server_error", "rate_limit", "other"},
                retry.attempts > 1 || route.holds_requests() || route.upstream->rate_limit);
  for (int i = 0; i <= static_cast<int>(Stop::client_gone); ++i)
    start_at_zero(all.gave_up, {name_of(static_cast<Stop>(i))}, can_stop(route, static_cast<Stop>(i)));
  start_at_zero(all.fallbacks, {kinds[route.on_failure.index()]}, route.has_on_failure());
  start_at_zero(all.fail_overs, {"failure"}, !retry.fail_over_on.empty());
  start_at_zero(all.fail_overs, {"time"}, retry.fail_over_after.has_value());
  start_at_zero(all.fail_overs, {"detour"}, retry.fails_over());
  start_at_zero(all.stream_failures, {"error", "cut", "timeout"}, retry.stream.has_value());
  start_at_zero(all.egress_failures, {"denied", "failed"}, has_egress_proxy(*route.upstream));
  if (const auto& fault = route.fault)
    all.faults_injected.add(fault->status ? "status" : (fault->error ? "error" : "delay"), 0);
  // No setting says that a route carries gRPC, so its first call does.
  if (counts.grpc_calls.total() > 0) {
    for (int status = 0; status < grpc_status_count; ++status)
      all.grpc_calls.add(grpc_status_label(status), 0);
  }
  all.add(counts);
  return all;
}

}  // namespace retry_proxy
