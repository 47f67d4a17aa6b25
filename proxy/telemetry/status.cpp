#include "proxy/telemetry/status.hpp"

#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>

#include "config/emit/emit.hpp"

namespace retry_proxy {
namespace {

namespace json = boost::json;

json::array endpoints_of(const RouteReading& route) {
  json::array endpoints;
  for (const EndpointReading& endpoint : route.endpoints) {
    endpoints.push_back({{"url", endpoint.url},
                         {"address", endpoint.ip.empty() ? json::value() : json::value(endpoint.ip)},
                         {"state", name_of(endpoint.state)}});
  }
  return endpoints;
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
                      {"resets_in_ms", quota.resets_in.count()}});
  }
  // The id is a hash of credentials. Its start tells callers apart and gives away little.
  return {{"id", fmt::format("{:016x}", caller.id).substr(0, 6)},
          {"queued", caller.queued},
          {"rate", caller.rate ? figure_of(*caller.rate) : json::value()},
          {"share", figure_of(caller.share)},
          {"next_turn_ms", caller.next_turn_in.count()},
          {"quotas", std::move(quotas)}};
}

json::value rate_limit_of(const RouteReading& route) {
  if (!route.rate_limit) return nullptr;
  json::array busiest;
  for (const CallerReading& caller : route.rate_limit->busiest) busiest.push_back(status_of(caller));
  return {{"callers", route.rate_limit->callers},
          {"queued", route.rate_limit->queued},
          {"busiest", std::move(busiest)}};
}

json::value fleet_of(const Readings& readings) {
  if (!readings.fleet) return nullptr;
  return {{"name", readings.fleet->name},
          {"connected", readings.fleet->is_connected},
          {"members", readings.fleet->members}};
}

json::object status_of(const RouteReading& route) {
  const RouteCounts& counts = route.counts;
  json::object gave_up;
  for (const auto& [reason, count] : counts.gave_up) gave_up[reason] = count;
  json::object status{{"name", route.settings->name},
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
                      {"circuit", nullptr}};
  if (route.circuit) status["circuit"] = name_of(*route.circuit);
  status["endpoints"] = endpoints_of(route);
  status["concurrency"] = concurrency_of(route);
  status["rate_limit"] = rate_limit_of(route);
  status["gave_up"] = std::move(gave_up);
  status["settings"] = config::describe(*route.settings);
  return status;
}

}  // namespace

std::string status_json(const Readings& readings) {
  json::object status{{"version", RETRY_PROXY_VERSION},
                      {"uptime_s", readings.uptime.count() / 1'000},
                      {"draining", readings.draining},
                      {"connections", readings.connections},
                      {"fleet", fleet_of(readings)}};
  json::array& routes = status["routes"].emplace_array();
  for (const RouteReading& route : readings.routes) routes.push_back(status_of(route));
  return json::serialize(status);
}

}  // namespace retry_proxy
