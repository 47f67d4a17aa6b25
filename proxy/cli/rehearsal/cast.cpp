#include "proxy/cli/rehearsal/cast.hpp"

#include <fmt/core.h>

#include <boost/json/value.hpp>
#include <map>

#include "config/emit/emit.hpp"
#include "config/report.hpp"
#include "proxy/cli/reports/terminal.hpp"
#include "proxy/net/address.hpp"

namespace retry_proxy::cli {
namespace {

using simulation::Audience;
using simulation::Contender;

// The balancer looks at every endpoint for every attempt.
constexpr std::size_t most_replicas = 32;

Audience audience_of(const config::Route& route) {
  const auto is_read = [](std::string_view method) {
    return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "QUERY";
  };
  const auto is_harmless = [](std::string_view method) { return may_always_resend({}, method, false); };
  const std::vector<std::string>& methods = route.match.methods;
  Audience audience{.is_harmless = !methods.empty() && std::ranges::all_of(methods, is_harmless)};
  const std::size_t reads = std::ranges::count_if(methods, is_read);
  if (!methods.empty() && (reads == 0 || reads == methods.size())) audience.writes = reads == 0;
  return audience;
}

// The "package.Service" that the route's path starts with, or nothing if it starts otherwise.
std::string_view service_of(const config::Match& match) {
  std::string_view name = match.path.empty() ? match.prefix : match.path;
  if (name.empty()) return name;
  name = name.substr(1, name.find('/', 1) - 1);
  const std::string_view service = name.substr(name.rfind('.') + 1);
  return !service.empty() && service[0] >= 'A' && service[0] <= 'Z' ? name : "";
}

bool may_carry_grpc(const config::Route& route) {
  const config::Match& match = route.match;
  if (route.upstream && route.upstream->http2 == config::Http2::never) return false;
  return (match.methods.empty() || std::ranges::count(match.methods, "POST") > 0) &&
         ((match.path.empty() && match.prefix.empty()) || !service_of(match).empty());
}

bool shows_grpc(const config::Route& route) {
  if (!may_carry_grpc(route)) return false;
  for (const auto* matchers : {&route.retry.retry_on, &route.retry.retry_unless, &route.retry.fail_over_on}) {
    for (const Matcher& matcher : *matchers) {
      if (!matcher.grpc_statuses.empty()) return true;
    }
  }
  for (const auto& [name, value] : route.match.headers) {
    if (iequals(name, "Content-Type") && (value + "+").starts_with("application/grpc+")) return true;
  }
  const config::Upstream* upstream = route.upstream.get();
  if (upstream == nullptr) return false;
  if (upstream->health_check && upstream->health_check->grpc) return true;
  return (upstream->http2 == config::Http2::always || upstream->uses_tls()) &&
         service_of(route.match).find('.') != std::string_view::npos;
}

Handover handover_of(const config::Route& route, bool is_last) {
  if (std::holds_alternative<config::FallbackResponse>(route.on_failure)) return Handover::response;
  if (std::holds_alternative<config::FallbackCommand>(route.on_failure)) return Handover::command;
  if (route.fallback_upstream() != nullptr) return Handover::upstream;
  return route.has_on_failure() && !is_last ? Handover::route : Handover::none;
}

// Absent for a lone name, which can have any number of addresses.
std::optional<std::size_t> replicas_of(const config::Upstream* upstream) {
  if (upstream == nullptr) return std::nullopt;
  const config::Address& first = upstream->endpoints.front().address;
  const bool is_one_place =
      !first.unix_path.empty() || first.host == "localhost" || is_ip_address(first.host);
  if (upstream->endpoints.size() == 1 && !is_one_place) return std::nullopt;
  return std::min(upstream->endpoints.size(), most_replicas);
}

config::Words unplayed_keys(const config::Route& route, bool has_fleet) {
  const config::Upstream none;
  const config::Upstream& upstream = route.upstream ? *route.upstream : none;
  config::Words keys;
  if (route.fault) keys.emplace_back("fault");
  if (upstream.health_check) keys.emplace_back("health_check");
  if (upstream.max_connections) keys.emplace_back("max_connections");
  if (route.retry.stream) keys.emplace_back("stream");
  if (route.retry.resume) keys.emplace_back("resume");
  if (route.retry.chain) keys.emplace_back("chain");
  if (has_fleet && (upstream.rate_limit || route.holds_requests())) keys.emplace_back("fleet");
  return keys;
}

std::vector<std::string> notes_on(const config::Config& config, const config::Route& route,
                                  const Contender& contender) {
  std::vector<std::string> notes;
  if (contender.fails_at_once()) {
    notes.emplace_back(
        "It has attempts: 1 and holds nothing, so it is taken to fail at once by choice, and no retry or "
        "hold is advised.");
    if (!route.is_default && !contender.inherited_circuit && config.top_level.upstream)
      notes.emplace_back(
          "If the top level gets a hold, keep this route out of it with circuit_breaker: false.");
  }
  if (contender.audience.is_grpc) {
    notes.emplace_back(
        "It is played as gRPC: each call is a POST with no key, a 503 is UNAVAILABLE and a 429 is "
        "RESOURCE_EXHAUSTED.");
    if (!route.retry.idempotent)
      notes.emplace_back(
          "It is not idempotent, so it resends only a call that never reached the service. That saves more "
          "than is "
          "shown here if a restart closes the port.");
  } else if (contender.audience.writes == true) {
    notes.emplace_back(contender.audience.is_harmless
                           ? "It takes only PUTs or the like, so those are played."
                           : "It takes no reads, so every request is a POST with no key.");
  }
  if (contender.audience.writes == false) notes.emplace_back("It takes only reads, so no POST is played.");
  if (!contender.replicas && route.upstream)
    notes.emplace_back("In sick-replica its upstream's name is taken to have three addresses.");
  if (contender.replicas > 1U && contender.replicas != 3U)
    notes.push_back(fmt::format("In sick-replica it has {} replicas.", *contender.replicas));
  if (contender.rate_limit && contender.rate_limit->rate)
    notes.push_back("All requests have one caller, so rate_limit paces them at " +
                    config::format_rate(*contender.rate_limit->rate) + ". Set --load to your own traffic.");
  if (contender.on_failure != Handover::none)
    notes.emplace_back("What goes to on_failure is followed no further, and is not counted as lost.");
  if (contender.on_failure == Handover::route) notes.emplace_back("A later route is taken to match it.");
  if (has_body_patterns(route.retry)) notes.emplace_back("Responses have no body for its patterns to match.");
  if (const config::Words keys = unplayed_keys(route, config.fleet.has_value()); !keys.empty())
    notes.push_back("It is played without its " + config::one_of(keys) + ".");
  return notes;
}

}  // namespace

Contender contender_of(const config::Route& route) {
  Contender contender{route.name, route.retry, route.circuit_breaker, route.timeouts.total,
                      route.timeouts.attempt};
  if (route.upstream) {
    contender.concurrency = route.upstream->concurrency;
    contender.rate_limit = route.upstream->rate_limit;
    contender.balancing = route.upstream->balancing;
  }
  return contender;
}

config::Route with_policy(config::Route route, const Contender& contender) {
  config::Upstream upstream = route.upstream ? *route.upstream : config::Upstream{};
  upstream.concurrency = contender.concurrency;
  upstream.rate_limit = contender.rate_limit;
  upstream.balancing = contender.balancing;
  route.upstream = std::make_shared<const config::Upstream>(std::move(upstream));
  route.retry = contender.retry;
  route.circuit_breaker = contender.circuit_breaker;
  route.timeouts.total = contender.total_timeout;
  route.timeouts.attempt = contender.attempt_timeout;
  return route;
}

std::string policy_key(const config::Route& route) {
  return config::compact(config::describe(with_policy({}, contender_of(route))));
}

bool may_inherit_upstream(const config::Config& config, const config::Route& route) {
  const auto& top = config.top_level.upstream;
  return top && route.upstream && top->endpoints.front().url == route.upstream->endpoints.front().url;
}

std::vector<Role> cast(const config::Config& config, const std::optional<std::string>& only_route) {
  std::vector<Role> roles;
  std::map<std::string, std::size_t> places;
  // One route that shows gRPC speaks for the others to an upstream with `http2: true`.
  std::map<std::string, std::size_t> grpc_routes;
  for (const config::Route& route : config.routes) {
    if (route.upstream && shows_grpc(route)) ++grpc_routes[route.upstream->endpoints.front().url];
  }
  for (const config::Route& route : config.routes) {
    if (only_route && route.name != *only_route) continue;
    Contender contender = contender_of(route);
    contender.audience = audience_of(route);
    const bool shares_grpc = route.upstream && route.upstream->http2 == config::Http2::always &&
                             grpc_routes.contains(route.upstream->endpoints.front().url);
    if (shows_grpc(route) || (shares_grpc && may_carry_grpc(route)))
      contender.audience = {.writes = true, .is_grpc = true};
    contender.inherited_circuit = config.top_level.circuit_breaker;
    contender.inherited_throttle = config.top_level.retry.throttle;
    contender.on_failure = handover_of(route, &route == &config.routes.back());
    contender.replicas = replicas_of(route.upstream.get());
    std::vector<std::string> notes = notes_on(config, route, contender);

    std::string key = fmt::format(
        "{} {} {} {} {} {} {} {}", policy_key(route), static_cast<int>(contender.on_failure),
        contender.replicas.value_or(0), contender.audience.is_harmless, route.upstream != nullptr,
        may_inherit_upstream(config, route), route.implies_breaker_timeout, route.implies_half_open_requests);
    for (const std::string& note : notes) key += note;
    const auto [place, is_new] = places.emplace(std::move(key), roles.size());
    if (is_new) roles.push_back({{}, std::move(contender), std::move(notes)});
    roles[place->second].routes.push_back(&route);
  }
  return roles;
}

}  // namespace retry_proxy::cli
