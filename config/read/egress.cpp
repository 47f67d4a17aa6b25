#include <fmt/core.h>

#include <set>

#include "config/no_proxy.hpp"
#include "config/read/blocks.hpp"

// The key upstream.proxy, and the variables that it may stand for.
namespace retry_proxy::config {
namespace {

std::optional<EgressRule> read_egress_rule(const Value& value) {
  if (value.is_off()) return EgressRule{EgressRule::Kind::off};
  if (value.says("environment")) return EgressRule{EgressRule::Kind::environment};
  const auto text = value.text();
  if (!text) return std::nullopt;
  // A lone word is more likely a mistake for one of ours than the name of a proxy on port 80.
  if (text->find(':') == std::string::npos)
    return value.error("expected a URL such as http://egress:3128, environment, or off");
  const auto proxy = value.accept(parse_egress_proxy(*text));
  return proxy ? std::optional(EgressRule{EgressRule::Kind::stated, *proxy}) : std::nullopt;
}

json::value show_egress_rule(const EgressRule& rule) {
  if (rule.kind == EgressRule::Kind::stated) return json::value("http://" + to_string(rule.stated.address));
  return rule.is_on() ? "environment" : "off";
}

struct ProxyVariable {
  std::string name;
  std::string value;  // empty if it is unset
};

// As for curl, the name in lower case comes first.
ProxyVariable proxy_variable(const std::string& name, const Environment& environment) {
  for (const std::string& spelling : {to_lower(name), name}) {
    const std::string value(trim(environment(spelling).value_or("")));
    if (!value.empty()) return {spelling, value};
  }
  return {name};
}

void follow_environment(const Value& key, Endpoint& endpoint) {
  const Environment& environment = key.context().options.environment;
  const ProxyVariable proxy = proxy_variable(endpoint.tls ? "HTTPS_PROXY" : "HTTP_PROXY", environment);
  const ProxyVariable exceptions = proxy_variable("NO_PROXY", environment);
  if (!endpoint.address.unix_path.empty()) {
    endpoint.proxy_reason = "it is a Unix socket";
  } else if (proxy.value.empty()) {
    endpoint.proxy_reason = proxy.name + " is not set";
  } else if (const auto entry = find_in_no_proxy(exceptions.value, endpoint.address)) {
    endpoint.proxy_reason = fmt::format("{} has {}", exceptions.name, *entry);
  } else if (const auto parsed = parse_egress_proxy(proxy.value); parsed.index() == 0) {
    endpoint.proxy = std::get<EgressProxy>(parsed);
    endpoint.proxy_reason = "from " + proxy.name;
  } else {
    key.error(fmt::format("in the variable {}: {}", proxy.name, std::get<std::string>(parsed)));
  }
}

bool may_leave_the_machine(const Endpoint& endpoint) {
  return endpoint.address.unix_path.empty() &&
         !find_in_no_proxy("localhost,127.0.0.0/8,::1", endpoint.address);
}

}  // namespace

Type<EgressRule> egress_rule_type() {
  return {{.shape = "text", .words = {"environment", "false", "none"}}, read_egress_rule, show_egress_rule};
}

void assign_proxies(const Value& key, Upstream& upstream) {
  if (!key) return;
  for (Endpoint& endpoint : upstream.endpoints) {
    endpoint.proxy.reset();
    endpoint.proxy_reason.clear();
    if (upstream.proxy.kind == EgressRule::Kind::environment) follow_environment(key, endpoint);
    if (upstream.proxy.kind != EgressRule::Kind::stated) continue;
    endpoint.proxy = upstream.proxy.stated;
    if (!endpoint.address.unix_path.empty())
      key.error("a proxy cannot reach a Unix socket; remove one of them, or write proxy: environment");
  }
}

void warn_of_bypassed_proxy(const Section& file, const Config& config) {
  const auto has_proxy = [](const Route& route) { return route.upstream && route.upstream->proxy.is_on(); };
  const bool top_has_proxy = config.routes.back().is_default && has_proxy(config.routes.back());
  const std::vector<Value> places = file["routes"].items();
  std::set<const Upstream*> seen;
  // The default route comes last, and what others inherit from it is best reported there.
  for (std::size_t i = config.routes.size(); i-- > 0;) {
    const Route& route = config.routes[i];
    if (!top_has_proxy && !has_proxy(route)) continue;
    for (const Upstream* upstream : {route.upstream.get(), route.fallback_upstream()}) {
      if (upstream == nullptr || upstream->proxy.kind != EgressRule::Kind::unstated) continue;
      const auto direct = std::ranges::find_if(upstream->endpoints, may_leave_the_machine);
      if (direct == upstream->endpoints.end() || !seen.insert(upstream).second) continue;
      (route.is_default ? file.any_spelling("retry_config") : places[i])
          .warn(fmt::format("{} is reached directly, as an upstream with its own URL inherits no proxy; give "
                            "it one, or write proxy: off",
                            printable(direct->url)));
    }
  }
}

}  // namespace retry_proxy::config
