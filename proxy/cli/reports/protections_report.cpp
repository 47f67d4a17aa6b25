#include "proxy/cli/reports/protections_report.hpp"

#include <fmt/core.h>

#include "config/scalars.hpp"
#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

std::string circuit_as_text(const CircuitSettings& circuit) {
  const std::string cause = circuit.failure_threshold == 1
                                ? "one failure"
                                : with_commas(circuit.failure_threshold) + " failures in a row";
  if (!circuit.hold) {
    return fmt::format("after {}, requests are refused for {} (circuit_open)", cause,
                       format_duration(circuit.timeout));
  }
  return fmt::format(
      "after {}, requests wait for up to {} and spend no attempts, while a probe goes every {}", cause,
      format_duration(circuit.max_hold), format_duration(circuit.timeout));
}

std::string concurrency_as_text(const ConcurrencySettings& concurrency) {
  const std::string limit = concurrency.limit ? "past " + with_commas(*concurrency.limit) + " at once"
                                              : "past a limit that is learned";
  if (concurrency.max_queued == 0 || concurrency.max_wait == Duration{0})
    return limit + ", requests are refused (overloaded)";
  return fmt::format("{}, up to {} requests wait for up to {}, and then are refused (overloaded)", limit,
                     with_commas(concurrency.max_queued), format_duration(concurrency.max_wait));
}

std::string callers_as_text(const config::CallerRule& caller) {
  using By = config::CallerRule::By;
  if (caller.by == By::none) return "all callers together";
  if (caller.by == By::client_address) return "each client address";
  return "each caller, known by its " + (caller.by == By::header ? caller.header : "credentials");
}

std::string rate_limit_as_text(const RateLimitSettings& limit, const config::CallerRule& caller) {
  std::string pace = limit.rate ? "at " + config::format_rate(*limit.rate)
                                : "at the rate that the upstream's headers and refusals show";
  if (limit.burst > 1) pace += ", in bursts of up to " + with_commas(limit.burst) + ",";
  const std::string waiting =
      limit.max_queued == 0 || limit.max_wait == Duration{0}
          ? "no request waits; one that is early gets"
          : fmt::format("up to {} requests wait for up to {}; the rest get", with_commas(limit.max_queued),
                        format_duration(limit.max_wait));
  return labelled("is paced", pace + " for " + callers_as_text(caller)) +
         labelled("over the rate", waiting + " a 429 at once (rate_limited)");
}

std::string fleet_as_text(const config::Fleet& fleet, const config::Route& route) {
  const bool is_paced = route.upstream && route.upstream->rate_limit;
  if (!is_paced && !route.holds_requests()) return {};
  const char* shared = !is_paced ? "pauses" : route.holds_requests() ? "quotas and pauses" : "quotas";
  return labelled("in the fleet", fmt::format("the proxies named {} at {} share its {}",
                                              displayable(fleet.name), fleet.store.url, shared));
}

std::string health_check_as_text(const config::HealthCheck& check) {
  const std::string service = check.grpc.value_or("").empty() ? "" : " for " + displayable(*check.grpc);
  return fmt::format(
      "{} goes to each endpoint every {}, and one that does not pass within {} gets no requests",
      check.path ? "GET " + displayable(*check.path) : "gRPC's health check" + service,
      format_duration(check.every), format_duration(check.timeout));
}

std::string ejection_as_text(const std::optional<EjectSettings>& eject) {
  if (!eject) return "never";
  return fmt::format("for {}, after {} that its peers would have served, or when it is clearly worse",
                     format_duration(eject->duration),
                     eject->after == 1 ? "one failure" : with_commas(eject->after) + " failures in a row");
}

std::string replicas_as_text(const config::Upstream& upstream) {
  std::string text;
  // A lone name may have many addresses, but most have one, so it takes a setting to bring this up.
  if (upstream.endpoints.size() > 1 || upstream.balancing != Balancing{}) {
    const bool is_by_load = upstream.balancing.balance == Balance::least_loaded;
    text += labelled("attempts go", is_by_load ? "to the least loaded endpoint" : "to each endpoint in turn");
    text += labelled("one is ejected", ejection_as_text(upstream.balancing.eject));
    if (is_by_load && upstream.balancing.warm_up != Balancing{}.warm_up)
      text +=
          labelled("a new one", "has its whole share after " + format_duration(upstream.balancing.warm_up));
  }
  if (upstream.health_check) text += labelled("as a check", health_check_as_text(*upstream.health_check));
  return text;
}

std::string pause_as_text(const config::CallerRule& caller) {
  using By = config::CallerRule::By;
  if (caller.by == By::none) return "the whole route";
  if (caller.by == By::client_address) return "the requests from that client address";
  return fmt::format("the requests with the same {}; without, that client's requests for that path",
                     caller.by == By::header ? caller.header : "credentials");
}

}  // namespace

std::string protections_as_text(const config::Route& route, const std::optional<config::Fleet>& fleet) {
  std::string text;
  if (route.fault) text += labelled("on purpose", describe_injection(*route.fault));
  if (route.circuit_breaker) text += labelled("in an outage", circuit_as_text(*route.circuit_breaker));
  if (route.upstream) text += replicas_as_text(*route.upstream);
  if (route.upstream && route.upstream->concurrency)
    text += labelled("in overload", concurrency_as_text(*route.upstream->concurrency));
  if (route.upstream && route.upstream->rate_limit)
    text += rate_limit_as_text(*route.upstream->rate_limit, route.upstream->caller);
  if (route.holds_requests() && route.retry.retry_after.enabled)
    text += labelled("a hint pauses",
                     pause_as_text(route.upstream ? route.upstream->caller : config::CallerRule{}));
  if (fleet) text += fleet_as_text(*fleet, route);
  return text;
}

}  // namespace retry_proxy::cli
