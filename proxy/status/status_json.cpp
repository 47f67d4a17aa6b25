#include "proxy/status/status_json.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>

#include "config/emit/emit.hpp"
#include "proxy/status/history_json.hpp"
#include "proxy/status/words.hpp"
#include "proxy/telemetry/changes.hpp"

namespace retry_proxy::status {
namespace {

namespace json = boost::json;

json::value time_or_null(const std::optional<WallTime>& time) {
  return time ? json::value(timestamp(*time)) : json::value();
}

json::value text_or_null(const std::string& text) { return text.empty() ? json::value() : json::value(text); }

json::object object_of(const Tally<std::string_view>& tally) {
  json::object object;
  for (const auto& [label, count] : tally) object[label] = count;
  return object;
}

json::value concurrency_of(const RouteReading& route) {
  if (!route.concurrency) return nullptr;
  const auto& limit = route.concurrency->limit;
  return {{"limit", limit ? json::value(*limit) : json::value()},
          {"in_flight", route.concurrency->in_flight},
          {"queued", route.concurrency->queued}};
}

// JSON has no infinity, and Boost.JSON would write 20 as 2E1.
json::value figure_of(double number) {
  constexpr double largest_exact = 1e15;
  if (!std::isfinite(number)) return nullptr;
  const bool is_whole = number == std::floor(number) && std::abs(number) < largest_exact;
  return is_whole ? json::value(static_cast<std::int64_t>(number)) : json::value(number);
}

json::object status_of(const CallerReading& caller) {
  json::array quotas;
  for (const QuotaReading& quota : caller.quotas) {
    quotas.push_back({{"name", quota.name},
                      {"limit", figure_of(quota.limit)},
                      {"left", figure_of(quota.left)},
                      {"resets_in_ms", quota.resets_in.count()},
                      {"spent", quota.is_spent}});
  }
  return {{"id", short_id(caller.id)},
          {"queued", caller.queued},
          {"rate", caller.rate ? figure_of(*caller.rate) : json::value()},
          {"share", figure_of(caller.share)},
          {"next_turn_ms", caller.next_turn_in.count()},
          {"quotas", std::move(quotas)}};
}

json::value rate_limit_of(const std::optional<RateLimitReading>& limit) {
  if (!limit) return nullptr;
  json::array busiest;
  for (const CallerReading& caller : limit->busiest) busiest.push_back(status_of(caller));
  return {{"callers", limit->callers}, {"queued", limit->queued}, {"busiest", std::move(busiest)}};
}

json::value fleet_of(const Readings& readings) {
  if (!readings.fleet) return nullptr;
  return {{"name", readings.fleet->name},
          {"connected", readings.fleet->is_connected},
          {"members", readings.fleet->members}};
}

json::array endpoints_of(const Scene& scene, const std::string& upstream,
                         std::span<const EndpointReading> endpoints) {
  json::array array;
  for (const EndpointReading& endpoint : endpoints) array.push_back(endpoint_json(scene, upstream, endpoint));
  return array;
}

json::object status_of(const Trouble& trouble, const Readings& readings) {
  constexpr std::size_t most_named = 3;
  json::array routes;
  for (const std::size_t place : trouble.routes) {
    if (routes.size() < most_named) routes.emplace_back(readings.routes[place].settings->name);
  }
  return {{"level", name_of(trouble.level)},
          {"kind", trouble.kind},
          {"title", trouble.title},
          {"detail", trouble.detail},
          {"since", time_or_null(trouble.since)},
          {"until", time_or_null(trouble.until)},
          {"routes", std::move(routes)},
          {"route_count", trouble.routes.size()}};
}

}  // namespace

std::string_view name_of(Trouble::Level level) {
  static constexpr std::array<std::string_view, 3> names{"over", "notice", "problem"};
  return names.at(static_cast<std::size_t>(level));
}

json::object endpoint_json(const Scene& scene, const std::string& upstream, const EndpointReading& endpoint) {
  return {
      {"url", endpoint.url},
      {"address", text_or_null(endpoint.ip)},
      {"state", name_of(endpoint.state)},
      {"since", time_or_null(endpoint.since)},
      {"cause", text_or_null(clipped(endpoint.cause, 200))},
      {"failing_since", time_or_null(endpoint.failing_since)},
      {"ejections", endpoint.ejections},
      {"in_flight", endpoint.in_flight},
      {"attempts", endpoint.counts.attempts.total()},
      {"failures", endpoint.counts.failures},
      {"last_10m", summary_json(scene.chronicle.of(upstream, endpoint).history.slices(), Subject::endpoint)}};
}

json::object route_json(const Scene& scene, const RouteReading& route) {
  const RouteCounts& counts = route.counts;
  const auto& fault = route.settings->fault;
  return {{"name", route.settings->name},
          {"requests", counts.requests.total()},
          {"attempts", counts.attempts.total()},
          {"retries", counts.retries.total()},
          {"recovered", counts.recovered},
          {"hedges", counts.hedges},
          {"resumes", counts.resumes},
          {"waiting", counts.backing_off + counts.held},
          {"held", counts.held},
          {"paused", route.is_paused},
          {"paused_callers", route.paused_callers},
          {"circuit", route.circuit ? json::value(name_of(*route.circuit)) : json::value()},
          {"circuit_opened", time_or_null(route.circuit_opened)},
          {"retries_left", route.retries_left ? json::value(*route.retries_left) : json::value()},
          {"fault", text_or_null(fault && fault->share > 0 ? describe_injection(*fault) : "")},
          {"concurrency", concurrency_of(route)},
          {"gave_up", object_of(counts.gave_up)},
          {"last_10m", summary_json(scene.chronicle.of(route), Subject::route)}};
}

void add_details(json::object& status, const RouteReading& route) {
  status["rate_limit"] = rate_limit_of(route.rate_limit);
  status["fallback_rate_limit"] = rate_limit_of(route.fallback_rate_limit);
  status["settings"] = config::describe(*route.settings);
}

json::object process_json(const Scene& scene, const std::vector<Trouble>& troubles,
                          std::size_t most_troubles) {
  constexpr std::size_t most_changes = 50;
  const Readings& readings = scene.readings;
  json::array listed;
  std::array<std::size_t, 3> of_level{};
  for (const Trouble& trouble : troubles) {
    if (of_level.at(static_cast<std::size_t>(trouble.level))++ < most_troubles)
      listed.push_back(status_of(trouble, readings));
  }
  json::array changes;
  for (const Change& change : recent_changes()) {
    if (changes.size() == most_changes) break;
    changes.push_back(
        {{"time", timestamp(change.when)}, {"trouble", change.is_trouble}, {"text", change.text}});
  }
  return {{"version", RETRY_PROXY_VERSION},
          {"time", timestamp(scene.now)},
          {"uptime_s", readings.uptime.count() / 1'000},
          {"draining", readings.draining},
          {"connections", readings.connections},
          {"fleet", fleet_of(readings)},
          {"last_10m", summary_json(scene.chronicle.of_process(), Subject::route)},
          {"troubles", std::move(listed)},
          {"changes", std::move(changes)}};
}

std::string status_json(const Scene& scene) {
  // One route at a time is a tree, which takes several times the memory of its text.
  std::string text = json::serialize(process_json(scene, find_troubles(scene), SIZE_MAX));
  text.pop_back();
  text += R"(,"routes":[)";
  for (const RouteReading& route : scene.readings.routes) {
    json::object status = route_json(scene, route);
    status["endpoints"] = endpoints_of(scene, route.upstream, route.endpoints);
    status["fallback_endpoints"] = endpoints_of(scene, route.fallback_upstream, route.fallback_endpoints);
    add_details(status, route);
    if (&route != scene.readings.routes.data()) text += ',';
    text += json::serialize(status);
  }
  text += "]}";
  return text;
}

}  // namespace retry_proxy::status
