#include "proxy/telemetry/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <variant>

#include "proxy/telemetry/handshakes.hpp"
#include "proxy/telemetry/known_labels.hpp"
#include "proxy/telemetry/log.hpp"
#include "proxy/telemetry/upstream_metrics.hpp"

namespace retry_proxy {
namespace {

using prometheus::MetricType;

// A member of RouteCounts that is shown as it is, with a series for each route.
struct RouteMetric {
  std::variant<std::uint64_t RouteCounts::*, Tally<std::string_view> RouteCounts::*, Histogram RouteCounts::*,
               Waits RouteCounts::*>
      member;
  const char* name;
  const char* help;
  const char* label = "";  // what a tally counts by
};

constexpr RouteMetric route_metrics[]{
    {&RouteCounts::attempts, "attempts_total", "Tries sent upstream, by outcome.", "outcome"},
    {&RouteCounts::retries, "retries_total", "Decisions to try again, by the kind of failure.", "reason"},
    {&RouteCounts::recovered, "recovered_total", "Requests that succeeded after a failed attempt."},
    {&RouteCounts::gave_up, "gave_up_total", "Failed requests, by the reason for not trying again.",
     "reason"},
    {&RouteCounts::hedges, "hedges_total", "Tries raced against a slow one."},
    {&RouteCounts::resumes, "resumes_total", "Broken downloads that were continued."},
    {&RouteCounts::fallbacks, "fallbacks_total", "Requests answered by on_failure, by its kind.", "kind"},
    {&RouteCounts::fallbacks_skipped, "fallbacks_skipped_total",
     "Requests kept from on_failure because they may have had their effect."},
    {&RouteCounts::fail_overs, "fail_overs_total", "Requests sent to on_failure early, by the cause.",
     "cause"},
    {&RouteCounts::stream_failures, "stream_failures_total",
     "Event streams that failed before any content, by the cause.", "cause"},
    {&RouteCounts::egress_failures, "egress_failures_total", "Tries that the egress proxy denied or failed.",
     "cause"},
    {&RouteCounts::credentials_dropped, "credentials_dropped_total",
     "Tries sent to another origin without the client's credentials."},
    {&RouteCounts::grpc_calls, "grpc_calls_total", "Finished gRPC calls, by the status that the client got.",
     "status"},
    {&RouteCounts::faults_injected, "faults_injected_total", "Tries that fault failed or delayed.", "kind"},
    {&RouteCounts::waited, "wait_seconds_total", "Time that requests waited in the proxy, by the cause.",
     "cause"},
    {&RouteCounts::duration, "request_duration_seconds", "Time from a request's head to its response's end."},
    {&RouteCounts::backoff, "backoff_seconds", "Waits between attempts."},
};

void add_route_families(Families& out, const Readings& readings) {
  out.begin(MetricType::Counter, "requests_total",
            "Requests answered, by status. No route took those without one.");
  for (const RouteReading& route : readings.routes)
    out.add_for_route(route.settings->name, route.counts.requests, "code");
  out.add_for_route("", readings.unrouted.requests, "code");
  std::vector<RouteCounts> counts;
  counts.reserve(readings.routes.size());
  for (const RouteReading& route : readings.routes)
    counts.push_back(with_known_labels(route.counts, *route.settings));
  for (const RouteMetric& metric : route_metrics) {
    const bool is_histogram = std::holds_alternative<Histogram RouteCounts::*>(metric.member);
    out.begin(is_histogram ? MetricType::Histogram : MetricType::Counter, metric.name, metric.help);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const std::string& route = readings.routes[i].settings->name;
      std::visit([&](auto member) { out.add_for_route(route, counts[i].*member, metric.label); },
                 metric.member);
    }
  }
  out.begin(MetricType::Gauge, "waiting_requests", "Requests in backoff or held by the circuit.");
  for (const RouteReading& route : readings.routes)
    out.add_for_route(route.settings->name, route.counts.backing_off + route.counts.held);
  out.begin(MetricType::Gauge, "held_requests", "Requests held by the circuit or a pause.");
  for (const RouteReading& route : readings.routes)
    out.add_for_route(route.settings->name, route.counts.held);
  out.begin(MetricType::Gauge, "circuit_state", "0 closed, 1 open, 2 half open.");
  for (const RouteReading& route : readings.routes) {
    if (route.circuit) out.add_for_route(route.settings->name, *route.circuit);
  }
  out.begin(MetricType::Counter, "circuit_openings_total", "Times that the circuit opened from closed.");
  for (const RouteReading& route : readings.routes) {
    if (route.circuit) out.add_for_route(route.settings->name, route.circuit_openings);
  }
  out.begin(MetricType::Gauge, "throttle_retries_left",
            "Retries and hedges that the throttle would allow now.");
  for (const RouteReading& route : readings.routes) {
    if (route.retries_left) out.add_for_route(route.settings->name, *route.retries_left);
  }
  out.begin(MetricType::Gauge, "paused_callers",
            "Callers, or paths of callers, that are waiting out a hint.");
  for (const RouteReading& route : readings.routes) {
    if (route.settings->holds_requests()) out.add_for_route(route.settings->name, route.paused_callers);
  }
  out.begin(MetricType::Gauge, "fault_share",
            "The share of the route's attempts that fault fails or delays.");
  for (const RouteReading& route : readings.routes) {
    if (const auto& fault = route.settings->fault) out.add_for_route(route.settings->name, *fault->share);
  }
  out.begin(MetricType::Gauge, "paused", "1 while a pause command keeps the route's attempts back.");
  for (const RouteReading& route : readings.routes) out.add_for_route(route.settings->name, route.is_paused);
}

void add_endpoint_families(Families& out, const Readings& readings) {
  out.begin(MetricType::Gauge, "endpoints", "Endpoints of the route's upstream, by state.");
  for (const RouteReading& route : readings.routes) {
    using enum EndpointState;
    for (const EndpointState state : {healthy, ejected, unhealthy, unchecked}) {
      out.add({{"route", route.settings->name}, {"state", std::string(name_of(state))}},
              std::ranges::count(route.endpoints, state, &EndpointReading::state));
    }
  }
  out.begin(MetricType::Counter, "ejections_total", "Times that an endpoint of the upstream was ejected.");
  for (const RouteReading& route : readings.routes) out.add_for_route(route.settings->name, route.ejections);
}

void add_concurrency_families(Families& out, const Readings& readings) {
  const auto add = [&](const char* name, const char* help, auto member) {
    out.begin(MetricType::Gauge, name, help);
    for (const RouteReading& route : readings.routes) {
      if (!route.concurrency) continue;
      const std::optional<std::size_t> value = *route.concurrency.*member;
      out.add_for_route(route.settings->name, value ? static_cast<double>(*value) : HUGE_VAL);
    }
  };
  using Reading = Concurrency::Reading;
  add("concurrency_limit", "The upstream's limit; infinite while auto needs none.", &Reading::limit);
  add("concurrency_in_flight", "Attempts that count against that limit.", &Reading::in_flight);
  add("concurrency_queued", "Requests that wait under that limit.", &Reading::queued);
}

void add_fallback_family(Families& out, const Readings& readings) {
  out.begin(MetricType::Gauge, "fallback_queued",
            "Requests that wait under a limit of the fallback upstream.");
  for (const RouteReading& route : readings.routes) {
    if (route.fallback_concurrency)
      out.add({{"route", route.settings->name}, {"limit", "concurrency"}},
              route.fallback_concurrency->queued);
    if (route.fallback_quota_queued)
      out.add({{"route", route.settings->name}, {"limit", "rate_limit"}}, *route.fallback_quota_queued);
  }
}

std::ptrdiff_t spent_quotas(const RateLimitReading& reading) {
  std::ptrdiff_t spent = 0;
  for (const CallerReading& caller : reading.busiest)
    spent += std::ranges::count_if(caller.quotas, &QuotaReading::is_spent);
  return spent;
}

double longest_wait_for_a_turn(const RateLimitReading& reading) {
  Duration longest{0};
  for (const CallerReading& caller : reading.busiest) longest = std::max(longest, caller.next_turn_in);
  return Seconds(longest).count();
}

std::optional<double> lowest_left_ratio(const RateLimitReading& reading) {
  std::optional<double> lowest;
  for (const CallerReading& caller : reading.busiest) {
    for (const QuotaReading& quota : caller.quotas) {
      if (quota.limit > 0) lowest = std::clamp(quota.left / quota.limit, 0.0, lowest.value_or(1));
    }
  }
  return lowest;
}

// No label names a caller or a quota, since clients and upstreams choose those.
void add_rate_limit_families(Families& out, const Readings& readings) {
  const auto add = [&](const char* name, const char* help, auto value_of) {
    out.begin(MetricType::Gauge, name, help);
    for (const RouteReading& route : readings.routes) {
      if (!route.rate_limit) continue;
      if (const std::optional value = std::invoke(value_of, *route.rate_limit))
        out.add_for_route(route.settings->name, *value);
    }
  };
  add("rate_limit_queued", "Requests that wait for their turn under rate_limit.", &RateLimitReading::queued);
  add("rate_limit_callers", "Callers whose quotas are being counted.", &RateLimitReading::callers);
  add("rate_limit_left_ratio", "What is left of the emptiest quota of the busiest callers, from 0 to 1.",
      lowest_left_ratio);
  add("rate_limit_spent_quotas", "Quotas of the busiest callers that have too little left for an attempt.",
      spent_quotas);
  add("rate_limit_next_turn_seconds", "The longest wait of those callers for their next turn.",
      longest_wait_for_a_turn);
  out.begin(MetricType::Gauge, "fleet_connected", "1 while the fleet's store answers.");
  if (readings.fleet) out.add({}, readings.fleet->is_connected);
  out.begin(MetricType::Gauge, "fleet_members", "Proxies in the fleet as last seen, with this one.");
  if (readings.fleet) out.add({}, readings.fleet->members);
}

void add_span_families(Families& out, const std::optional<SpanCounts>& spans) {
  out.begin(MetricType::Counter, "spans_exported_total", "Spans that the collector has taken.");
  if (spans) out.add({}, spans->exported);
  out.begin(MetricType::Counter, "spans_dropped_total", "Spans that were lost, by the reason.");
  if (!spans) return;
  for (const auto& [reason, count] : span_drop_reasons) out.add({{"reason", reason}}, (*spans).*count);
}

void add_handshake_family(Families& out) {
  out.begin(MetricType::Counter, "tls_handshakes_refused_total",
            "TLS handshakes with clients that failed, by the reason.");
  for (std::size_t i = 0; i < HandshakeRefusal::reason_names.size(); ++i) {
    out.add({{"reason", std::string(HandshakeRefusal::reason_names[i])}},
            refused_handshakes(static_cast<HandshakeRefusal::Reason>(i)));
  }
}

}  // namespace

void RouteCounts::add(const RouteCounts& other) {
  requests += other.requests;
  backing_off += other.backing_off;
  held += other.held;
  results += other.results;
  won_by_hedge += other.won_by_hedge;
  left_unanswered += other.left_unanswered;
  failed_by_injection += other.failed_by_injection;
  for (const RouteMetric& metric : route_metrics)
    std::visit([&](auto member) { this->*member += other.*member; }, metric.member);
}

std::string prometheus_text(const Readings& readings) {
  Families out;
  add_route_families(out, readings);
  add_endpoint_families(out, readings);
  add_upstream_families(out, readings);
  add_concurrency_families(out, readings);
  add_fallback_family(out, readings);
  add_rate_limit_families(out, readings);
  out.begin(MetricType::Counter, "config_reloads_total", "Reloads of the configuration, by result.");
  out.add({{"result", "success"}}, readings.reloads_succeeded);
  out.add({{"result", "failure"}}, readings.reloads_failed);
  out.begin(MetricType::Gauge, "client_connections", "Open connections from clients.");
  out.add({}, readings.connections);
  add_handshake_family(out);
  add_span_families(out, readings.spans);
  out.begin(MetricType::Gauge, "replay_bytes", "Request bodies kept for resending.");
  out.add({{"store", "memory"}}, readings.replay_memory);
  out.add({{"store", "disk"}}, readings.replay_disk);
  out.begin(MetricType::Counter, "log_dropped_lines_total", "Log lines lost because nobody read them.");
  out.add({}, log::dropped_lines());
  out.begin(MetricType::Gauge, "build_info", "Always 1.");
  out.add({{"version", RETRY_PROXY_VERSION}}, 1);
  return out.text();
}

}  // namespace retry_proxy
