#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "config/read/readers.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

constexpr std::string_view default_name = "default";

// What the top level hands down to each route.
struct Inheritance {
  std::shared_ptr<const Upstream> upstream;
  RetrySettings retry;
  Timeouts timeouts;
  BreakerSettings breaker;
};

Value retry_block(const Section& section) {
  const Value usual = section["retry_config"];
  const Value other = section["retry_defaults"];
  if (usual && other && !same_content(*usual.node(), *other.node())) {
    other.error("disagrees with retry_config, which sets the same thing; keep one of them");
  }
  return usual ? usual : other;
}

void read_policies(const Section& section, Inheritance& settings) {
  read_retry_config(retry_block(section), settings.retry);
  read_circuit_breaker(section["circuit_breaker"], settings.breaker);
  const Section timeouts(section["timeouts"], "timeouts");
  assign(settings.timeouts.connect, timeouts["connect"].timeout());
  assign(settings.timeouts.attempt, timeouts["attempt"].timeout());
  assign(settings.timeouts.idle, timeouts["idle"].timeout());
  assign(settings.timeouts.total, timeouts["total"].timeout());
}

Route make_route(std::string name, Inheritance settings) {
  return {.name = std::move(name),
          .upstream = std::move(settings.upstream),
          .retry = std::move(settings.retry.policy),
          .on_failure = std::move(settings.retry.on_failure),
          .timeouts = settings.timeouts,
          .circuit_breaker = settings.breaker.effective()};
}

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

std::vector<std::string> read_methods(const Value& value) {
  std::vector<std::string> methods;
  for (const Value& item : value.items()) {
    auto method = item.text();
    if (!method) continue;
    if (!is_token(*method) || *method == "*") item.expected("a method, or a list such as [GET, POST]");
    for (char& c : *method) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    methods.push_back(std::move(*method));
  }
  return methods;
}

Match read_match(const Section& section) {
  Match match{.prefix = read_path(section["prefix"]).value_or(""),
              .path = read_path(section["path"]).value_or(""),
              .regex = section["regex"].pattern(),
              .host = read_host(section["host"]).value_or(""),
              .methods = read_methods(section["methods"]),
              .headers = read_headers_to_match(section["headers"])};
  while (match.prefix.ends_with('/')) match.prefix.pop_back();
  if (!match.path.empty() && !(match.path + '/').starts_with(match.prefix + '/')) {
    section["path"].error("never matches, as it is not under the prefix");
  }
  return match;
}

Route read_route(const Section& section, std::size_t number, Inheritance settings) {
  if (const Value upstream = section["upstream"])
    settings.upstream = read_upstream(upstream, settings.upstream.get());
  if (!settings.upstream && section.value().context().options.serving) {
    section.value().error(
        "no upstream to send requests to; give this route one, or set a top-level upstream");
  }
  read_policies(section, settings);
  Route route =
      make_route(section["name"].text().value_or(fmt::format("route-{}", number)), std::move(settings));
  route.is_unnamed = !section["name"];
  const Section match(section["match"], "match");
  route.match = read_match(match);
  assign(route.strip_prefix, section["strip_prefix"].boolean());
  if (route.strip_prefix && !match["prefix"]) section["strip_prefix"].error("needs match.prefix");
  return route;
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

void warn_of_hidden(const std::vector<Route>& routes, const std::vector<Value>& places) {
  const auto hiding = find_hiding_routes(routes);
  for (std::size_t i = 0; i < routes.size(); ++i) {
    if (!hiding[i]) continue;
    places[i].warn(fmt::format(
        "route {} is never reached: the earlier route {} on line {} hides it; put this one first",
        in_quotes(routes[i].name), in_quotes(routes[*hiding[i]].name), places[*hiding[i]].position().line));
  }
}

// Each route holds a copy of what it inherits, so a small file could otherwise ask for gigabytes.
bool is_affordable(const Section& file, std::size_t route_count) {
  constexpr std::size_t most_inherited_nodes = 10'000'000;
  std::size_t nodes = 0;
  for (const Value& value : {retry_block(file), file["upstream"]})
    nodes += value ? value.node()->total_nodes : 0;
  if (nodes * route_count <= most_inherited_nodes) return true;
  file["routes"].error("the routes inherit more than 10,000,000 nodes in all");
  return false;
}

}  // namespace

std::vector<Route> read_routes(const Section& file) {
  Inheritance top{.upstream = read_default_upstream(file["upstream"])};
  read_policies(file, top);

  Context& context = file.value().context();
  const std::vector<Value> items = file["routes"].items();
  if (!is_affordable(file, items.size())) return {};
  std::vector<Route> routes;
  std::vector<Value> names;
  routes.reserve(items.size() + 1);
  for (const Value& item : items) {
    const Section section(item, "route");
    routes.push_back(read_route(section, routes.size() + 1, top));
    names.push_back(section["name"]);
  }
  check_names(routes, names, top.upstream != nullptr);
  // A match that could not be read takes every request, and would seem to hide the rest.
  if (!context.report.has_errors()) warn_of_hidden(routes, items);

  if (!top.upstream && !routes.empty()) return routes;
  if (!top.upstream && context.options.serving) {
    context.report.error({}, "",
                         "no upstream to send requests to; set upstream in the file, or pass --upstream URL");
  }
  routes.push_back(make_route(std::string(default_name), std::move(top)));
  routes.back().is_default = true;
  return routes;
}

}  // namespace retry_proxy::config
