#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "config/read/blocks.hpp"

// The keys of a route, and the checks that concern the list of routes as a whole.
namespace retry_proxy::config {
namespace {

constexpr std::string_view default_name = "default";
constexpr auto holds_when_open = std::to_array<Choice<bool>>({{"reject", false}, {"hold", true}});

std::optional<std::string> read_path(const Value& value) {
  auto path = value.text();
  if (!path) return std::nullopt;
  if (!path->starts_with('/')) return value.expected("a path that starts with /");
  if (path->ends_with('*'))
    return value.error("there are no wildcards here; prefix: /api takes all that is under /api");
  if (path->find_first_of("?#") != std::string::npos)
    return value.error("only the path is matched; remove the query");
  if (path->find_first_of(" \t") != std::string::npos) return value.error("write a space as %20");
  if (has_dot_segment(*path))
    return value.error(R"(never matches: "." and ".." are resolved before matching)");
  if (std::ranges::any_of(*path, [](unsigned char c) { return c > '~'; })) {
    value.warn("paths are matched byte for byte, and most clients percent-encode what is not ASCII");
  }
  return path;
}

std::optional<std::string> read_host(const Value& value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  std::string_view host = *text;
  std::string_view port;
  const auto colon = host.rfind(':');
  if (colon != std::string_view::npos && parse_number<std::uint16_t>(host.substr(colon + 1))) {
    port = host.substr(colon);
    host.remove_suffix(port.size());
  }
  if (host.ends_with('.')) host.remove_suffix(1);
  if (!is_host(host.substr(host.starts_with("*.") ? 2 : 0))) {
    return value.expected(R"(a host such as api.example.com or "*.example.com")");
  }
  return to_lower(host).append(port);
}

std::optional<std::string> read_method(const Value& value) {
  auto method = value.text();
  if (!method) return std::nullopt;
  if (!is_token(*method) || *method == "*") return value.expected("a method, or a list such as [GET, POST]");
  for (char& c : *method) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return method;
}

const Type<std::string> path_type{{"path"}, read_path, type::as_is};
const Type<std::string> host_type{{"text"}, read_host, type::as_is};
const Type<std::string> method_type{{"text"}, read_method, type::as_is};

void settle_prefix(const Section& section, Match& match) {
  while (match.prefix.ends_with('/')) match.prefix.pop_back();
  if (!match.path.empty() && !(match.path + '/').starts_with(match.prefix + '/'))
    section["path"].error("never matches, as it is not under the prefix");
}

// Two defaults depend on when_open, which a route may change.
void follow_when_open(const Section& section, CircuitSettings& breaker) {
  Implied& implied = section.context().implied;
  if (!section.spellings("timeout").empty()) implied.breaker_timeout = false;
  if (section["half_open_requests"]) implied.half_open_requests = false;
  const CircuitSettings defaults = breaker.hold ? holding_circuit_defaults : CircuitSettings{};
  if (implied.breaker_timeout) breaker.timeout = defaults.timeout;
  if (implied.half_open_requests) breaker.half_open_requests = defaults.half_open_requests;
  for (const Value& value : {section["max_hold"], section["max_held"]}) {
    if (value && !breaker.hold) value.warn("has no effect without when_open: hold");
  }
}

// clang-format off
const Table<Match> match_keys{"match", "under a route's match", {
  {"prefix", &Match::prefix, path_type,
   "Whole segments at the path's start: /api takes /api/x but not /apix.", settle_prefix},
  {"path", &Match::path, path_type, "The exact path, without the query."},
  {"regex", &Match::regex, type::optional(type::pattern), "An RE2 expression searched in the path."},
  {"host", &Match::host, host_type, "The request's host. \"*.example.com\" takes its subdomains."},
  {"methods", &Match::methods, type::list_of(method_type), "One of these methods."},
  {"headers", &Match::headers, type::secret(type::headers(type::HeadersTo::match)),
   "Request headers and their exact values."}},
  Empty::left_out};

const Table<Timeouts> timeouts_keys{"timeouts", "under timeouts", {
  {"connect", &Timeouts::connect, type::timeout, "Name lookup, connect and TLS handshake."},
  {"attempt", &Timeouts::attempt, type::timeout, "From the request being sent to the response's head."},
  {"idle", &Timeouts::idle, type::timeout, "Silence inside a body or tunnel."},
  {"total", &Timeouts::total, type::timeout, "All attempts and waits, up to the response's head."}}};

const Table<CircuitSettings> breaker_keys{"circuit_breaker", "under circuit_breaker", {
  {"failure_threshold", &CircuitSettings::failure_threshold, type::whole_number(1),
   "Failed attempts in a row that open the circuit."},
  {"success_threshold", &CircuitSettings::success_threshold, type::whole_number(1),
   "Successes that close it again."},
  {"timeout, recovery_timeout", &CircuitSettings::timeout, type::positive_duration,
   "How long it stays open before a probe. With hold, the default is 250ms."},
  {"half_open_requests", &CircuitSettings::half_open_requests, type::whole_number(1),
   "Probes at a time. With hold, the default is 1."},
  {"when_open", &CircuitSettings::hold, type::choice(holds_when_open),
   "reject: 503 at once. hold: requests wait in the proxy.", follow_when_open},
  {"max_hold", &CircuitSettings::max_hold, type::positive_duration, "Longest a request is held."},
  {"max_held", &CircuitSettings::max_held, type::whole_number<std::size_t>(1),
   "Most requests held at a time."}}};
// clang-format on

void require_upstream(const Section& section, Route& route) {
  if (route.upstream || !section.context().options.serving) return;
  section.value().error("no upstream to send requests to; give this route one, or set a top-level upstream");
}

void require_prefix(const Section& section, Route& route) {
  if (route.strip_prefix && !Section(section["match"], match_keys)["prefix"])
    section["strip_prefix"].error("needs match.prefix");
}

void check_names(const std::vector<Route>& routes, const std::vector<Value>& places, bool has_default) {
  std::unordered_map<std::string_view, int> lines;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    const auto [first, is_new] = lines.emplace(routes[i].name, places[i].position().line);
    if (!is_new) {
      places[i].error(fmt::format("duplicate route name {}; it is first used on line {}",
                                  in_quotes(routes[i].name), first->second));
    } else if (has_default && routes[i].name == default_name) {
      places[i].error("\"default\" is the name of the top-level upstream's route; choose another");
    }
  }
}

// Each route holds a copy of what it inherits, so a small file could otherwise ask for gigabytes.
bool is_affordable(const Section& file, std::size_t route_count) {
  constexpr std::size_t most_inherited_nodes = 10'000'000;
  std::size_t nodes = 0;
  for (const Value& value : {file.any_spelling("retry_config"), file["upstream"]})
    nodes += value ? value.node()->total_nodes : 0;
  if (nodes * route_count <= most_inherited_nodes) return true;
  file["routes"].error("the routes inherit more than 10,000,000 nodes in all");
  return false;
}

}  // namespace

// clang-format off
const Table<Route> route_keys{"route", "in a route", {
  {"name", &Route::name, type::text, "Unique; shown in logs and metrics. Without it, route-N, counted from 1."},
  {"match", &Route::match, type::block(match_keys), "What a request must have, all of it."},
  {"upstream", &Route::upstream, upstream_type(),
   "Where requests go. The top-level one serves what no route matches, and routes inherit it.",
   require_upstream},
  {"strip_prefix", &Route::strip_prefix, type::boolean, "Removes match.prefix from the path sent upstream.",
   require_prefix},
  {"retry_config, retry_defaults", std::identity{}, retry_config_type(),
   "The retry policy. Routes inherit the top-level one key by key."},
  {"timeouts", &Route::timeouts, type::block(timeouts_keys),
   "Time limits towards the upstream. Routes inherit the top-level ones key by key."},
  {"circuit_breaker", &Route::circuit_breaker, type::block_or_off(breaker_keys, Bare::switches),
   "Keeps requests off a failing upstream. Routes inherit the top-level one key by key."},
  {"fault", &Route::fault, fault_type(),
   "Fails or delays a share of attempts, to rehearse an outage. Routes inherit the top-level one."}}};
// clang-format on

std::vector<Route> read_routes(const Section& file, Route& top) {
  // The top level is read as a route, and each entry of `routes` starts as a copy of it.
  top.name = default_name;
  top.upstream = read_default_upstream(file["upstream"]);
  for (const auto& row : route_keys.rows) {
    if (row.names[0] != "upstream" && file_keys().find(row.names[0]) != nullptr) row.read(file, top);
  }
  Context& context = file.context();
  const Implied implied_at_top = context.implied;
  const auto note_implied = [&context](Route& route) {
    route.implies_breaker_timeout = context.implied.breaker_timeout;
    route.implies_half_open_requests = context.implied.half_open_requests;
  };
  note_implied(top);

  const std::vector<Value> items = file["routes"].items();
  if (!is_affordable(file, items.size())) return {};
  std::vector<Route> routes(items.size(), top);
  std::vector<Value> names;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Section section(items[i], route_keys);
    names.push_back(section["name"]);
    routes[i].name = fmt::format("route-{}", i + 1);
    routes[i].is_unnamed = !names.back();
    context.implied = implied_at_top;
    route_keys.read(section, routes[i]);
    note_implied(routes[i]);
    if (routes[i].retry.fail_over_after)
      warn_of_idle_fail_over(section.any_spelling("retry_config"), {&routes[i], 1});
  }
  check_names(routes, names, top.upstream != nullptr);
  // A match that could not be read takes every request, and would seem to hide the rest.
  if (!context.report.has_errors()) warn_of_hidden_routes(routes, items);

  if (!top.upstream && routes.empty() && context.options.serving) {
    context.report.error({}, "",
                         "no upstream to send requests to; set upstream in the file, or pass --upstream URL");
  }
  top.is_default = true;
  const bool fails_over = top.retry.fail_over_after.has_value();
  if (top.upstream || routes.empty()) routes.push_back(top);
  if (fails_over) warn_of_idle_fail_over(file.any_spelling("retry_config"), routes);
  return routes;
}

}  // namespace retry_proxy::config
