#include "proxy/telemetry/upstream_metrics.hpp"

namespace retry_proxy {
namespace {

using prometheus::MetricType;

Families::Labels with_label(Families::Labels labels, const char* name, std::string_view value) {
  labels.push_back({name, std::string(value)});
  return labels;
}

Families::Labels labels_of(const UpstreamReading& upstream, const EndpointReading& endpoint) {
  Families::Labels labels{{"upstream", upstream.name}, {"endpoint", endpoint.name}};
  const bool says_it_already =
      endpoint.name.starts_with(endpoint.ip + ':') || endpoint.name.starts_with('[' + endpoint.ip + ']');
  if (!endpoint.ip.empty() && !says_it_already) labels.push_back({"address", endpoint.ip});
  return labels;
}

void add_timestamp(Families& out, const Families::Labels& labels, std::optional<WallTime> time) {
  if (time) out.add(labels, std::chrono::floor<std::chrono::seconds>(time->time_since_epoch()).count());
}

struct EndpointMetric {
  MetricType type;
  const char* name;
  const char* help;
  void (*add)(Families&, const Families::Labels&, const EndpointReading&);
};

constexpr EndpointMetric endpoint_metrics[]{
    {MetricType::Counter, "endpoint_attempts_total", "Tries at the endpoint, by outcome.",
     [](Families& out, const Families::Labels& labels, const EndpointReading& endpoint) {
       Tally<std::string_view> attempts;
       for (const std::string_view outcome : attempt_outcomes) attempts.add(outcome, 0);
       attempts += endpoint.counts.attempts;
       for (const auto& [outcome, count] : attempts) out.add(with_label(labels, "outcome", outcome), count);
     }},
    {MetricType::Counter, "endpoint_failures_total", "Tries that failed by the endpoint's fault.",
     [](auto& out, auto& labels, auto& endpoint) { out.add(labels, endpoint.counts.failures); }},
    {MetricType::Histogram, "endpoint_reply_seconds", "Time to the response's head, or to a timeout.",
     [](auto& out, auto& labels, auto& endpoint) { out.add(labels, endpoint.counts.reply_time); }},
    {MetricType::Gauge, "endpoint_in_flight", "Tries at the endpoint that have no outcome yet.",
     [](auto& out, auto& labels, auto& endpoint) { out.add(labels, endpoint.in_flight); }},
    {MetricType::Gauge, "endpoint_state", "1 for the state that the endpoint is in, and 0 for the others.",
     [](Families& out, const Families::Labels& labels, const EndpointReading& endpoint) {
       using enum EndpointState;
       for (const EndpointState state : {healthy, ejected, unhealthy, unchecked})
         out.add(with_label(labels, "state", name_of(state)), endpoint.state == state);
     }},
    {MetricType::Counter, "endpoint_ejections_total", "Times that the endpoint was ejected.",
     [](auto& out, auto& labels, auto& endpoint) { out.add(labels, endpoint.ejections); }},
    {MetricType::Gauge, "endpoint_changed_timestamp_seconds", "When its state last changed, if it ever has.",
     [](auto& out, auto& labels, auto& endpoint) { add_timestamp(out, labels, endpoint.since); }},
    {MetricType::Gauge, "endpoint_failing_timestamp_seconds", "Since when every try at it has failed.",
     [](auto& out, auto& labels, auto& endpoint) { add_timestamp(out, labels, endpoint.failing_since); }},
};

void add_connection_families(Families& out, const Readings& readings) {
  const auto add = [&](const char* name, const char* help, std::size_t ConnectionsReading::*member) {
    out.begin(MetricType::Gauge, name, help);
    for (const UpstreamReading& upstream : readings.upstreams) {
      for (const ConnectionsReading& url : upstream.connections)
        out.add({{"upstream", upstream.name}, {"endpoint", url.name}}, url.*member);
    }
  };
  add("upstream_connections", "Connections to one URL that count against max_connections.",
      &ConnectionsReading::open);
  add("upstream_connections_queued", "Tries that wait for room for a connection.",
      &ConnectionsReading::queued);
  out.begin(MetricType::Gauge, "upstream_connections_limit", "The max_connections of each of its URLs.");
  for (const UpstreamReading& upstream : readings.upstreams) {
    if (const auto most = upstream.settings->max_connections) out.add({{"upstream", upstream.name}}, *most);
  }
}

}  // namespace

void add_upstream_families(Families& out, const Readings& readings) {
  out.begin(MetricType::Gauge, "route_upstream_info", "Always 1. Joins a route to its upstreams.");
  for (const RouteReading& route : readings.routes) {
    out.add({{"route", route.settings->name}, {"upstream", route.upstream}, {"role", "main"}}, 1);
    if (!route.fallback_upstream.empty())
      out.add({{"route", route.settings->name}, {"upstream", route.fallback_upstream}, {"role", "fallback"}},
              1);
  }
  for (const EndpointMetric& metric : endpoint_metrics) {
    out.begin(metric.type, metric.name, metric.help);
    for (const UpstreamReading& upstream : readings.upstreams) {
      for (const EndpointReading& endpoint : upstream.endpoints)
        metric.add(out, labels_of(upstream, endpoint), endpoint);
    }
  }
  add_connection_families(out, readings);
}

}  // namespace retry_proxy
