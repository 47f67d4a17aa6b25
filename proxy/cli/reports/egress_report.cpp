#include "proxy/cli/reports/egress_report.hpp"

#include <fmt/core.h>

#include <boost/json/value.hpp>

#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

std::vector<const config::Upstream*> upstreams_if_any_has_proxy(const config::Route& route) {
  std::vector<const config::Upstream*> upstreams{route.upstream.get(), route.fallback_upstream()};
  std::erase(upstreams, nullptr);
  if (std::ranges::none_of(upstreams, &config::EgressRule::is_on, &config::Upstream::proxy)) return {};
  return upstreams;
}

std::string_view manner_of(const config::Upstream& upstream, const config::Endpoint& endpoint) {
  if (upstream.is_forwarded(endpoint))
    return "which forwards each request; an upgrade or NTLM takes a CONNECT tunnel";
  if (endpoint.tls) return "in CONNECT tunnels, with TLS from end to end";
  return upstream.http2 == config::Http2::always ? "in CONNECT tunnels, which HTTP/2 needs"
                                                 : "in CONNECT tunnels, which keep the Host header as it is";
}

std::string way_as_text(const config::Upstream& upstream, const config::Endpoint& endpoint) {
  const std::string& reason = endpoint.proxy_reason;
  if (!endpoint.proxy) return "direct, as " + (reason.empty() ? "its upstream has no proxy" : reason);
  return fmt::format("through {}{}{}, {}", to_string(endpoint.proxy->address),
                     endpoint.proxy->authorization.empty() ? "" : " with credentials",
                     reason.empty() ? "" : " (" + reason + ")", manner_of(upstream, endpoint));
}

}  // namespace

std::string egress_as_text(const config::Route& route) {
  std::string text;
  for (const config::Upstream* upstream : upstreams_if_any_has_proxy(route)) {
    for (const config::Endpoint& endpoint : upstream->endpoints) {
      text +=
          labelled(text.empty() ? "egress" : "",
                   displayable(fmt::format("{} goes {}", endpoint.url, way_as_text(*upstream, endpoint))));
    }
  }
  return text;
}

boost::json::array egress_as_json(const config::Route& route) {
  namespace json = boost::json;
  json::array ways;
  for (const config::Upstream* upstream : upstreams_if_any_has_proxy(route)) {
    for (const config::Endpoint& endpoint : upstream->endpoints) {
      const char* proxied = upstream->is_forwarded(endpoint) ? "forwarded" : "tunnel";
      ways.push_back(json::object{
          {"url", endpoint.url},
          {"way", endpoint.proxy ? proxied : "direct"},
          {"proxy", endpoint.proxy ? json::value(to_string(endpoint.proxy->address)) : json::value()}});
    }
  }
  return ways;
}

}  // namespace retry_proxy::cli
