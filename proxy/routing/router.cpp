#include "proxy/routing/router.hpp"

#include <algorithm>

#include "policies/text.hpp"
#include "proxy/routing/path.hpp"

namespace retry_proxy {
namespace {

std::string_view host_of(std::string_view authority) {
  std::string_view host = without_port(authority);
  if (host.ends_with('.')) host.remove_suffix(1);
  return host;
}

bool host_matches(std::string_view wanted, std::string_view authority) {
  const std::string_view port = wanted.substr(without_port(wanted).size());
  if (!port.empty() && port != authority.substr(without_port(authority).size())) return false;
  wanted.remove_suffix(port.size());
  const std::string_view host = host_of(authority);
  if (!wanted.starts_with('*')) return iequals(wanted, host);
  wanted.remove_prefix(1);
  return host.size() > wanted.size() && iequals(wanted, host.substr(host.size() - wanted.size()));
}

bool has_header(const RequestHead& request, const config::Header& wanted) {
  if (iequals(wanted.name, "Host")) return iequals(wanted.value, request.authority);
  return std::ranges::count(request.fields.find_all(wanted.name), wanted.value) > 0;
}

bool matches(const config::Match& match, const RequestHead& request, std::string_view path) {
  return is_under(path, match.prefix) && (match.path.empty() || match.path == path) &&
         (match.methods.empty() || std::ranges::count(match.methods, request.method) > 0) &&
         (match.host.empty() || host_matches(match.host, request.authority)) &&
         std::ranges::all_of(match.headers,
                             [&](const auto& header) { return has_header(request, header); }) &&
         (!match.regex || match.regex->found_in(path));
}

bool has_base_path(const config::Upstream* upstream) {
  return upstream != nullptr &&
         std::ranges::any_of(upstream->endpoints,
                             [](const config::Endpoint& endpoint) { return !endpoint.base_path.empty(); });
}

}  // namespace

bool could_escape(const config::Route& route, std::string_view path) {
  const bool is_confined = !route.match.prefix.empty() || route.match.regex ||
                           has_base_path(route.upstream.get()) || has_base_path(route.fallback_upstream());
  return is_confined && hides_parent_segment(path);
}

Router::Router(std::span<const config::Route> routes) : routes_(routes) {
  for (std::size_t i = 0; i < routes.size(); ++i) {
    const config::Match& match = routes[i].match;
    const bool one_host = !match.host.empty() && !match.host.starts_with('*');
    PathIndex& paths = one_host ? by_host_[host_of(match.host)] : any_host_;
    const std::string_view key = match.path.empty() ? match.prefix : match.path;
    paths.routes[key].push_back(i);
    paths.longest_key = std::max(paths.longest_key, key.size());
  }
}

std::optional<std::size_t> Router::find(const RequestHead& request, std::size_t from) const {
  const std::string_view path = request.path();
  std::size_t first = routes_.size();
  const auto try_routes = [&](const std::vector<std::size_t>& candidates) {
    for (const std::size_t route : candidates) {
      if (route >= first) return;
      if (route >= from && matches(routes_[route].match, request, path)) first = route;
    }
  };
  // Tries the lists of "", "/a" and "/a/b" for the path "/a/b".
  const auto try_prefixes = [&](const PathIndex& paths) {
    for (std::size_t size = 0; size <= paths.longest_key;
         size = std::min(path.find('/', size + 1), path.size())) {
      const auto found = paths.routes.find(path.substr(0, size));
      if (found != paths.routes.end()) try_routes(found->second);
      if (size == path.size()) return;
    }
  };
  if (!by_host_.empty()) {
    const auto found = by_host_.find(to_lower(host_of(request.authority)));
    if (found != by_host_.end()) try_prefixes(found->second);
  }
  try_prefixes(any_host_);
  return first < routes_.size() ? std::optional(first) : std::nullopt;
}

std::optional<std::size_t> Router::find_after(std::size_t route, const RequestHead& request) const {
  const auto next = find(request, route + 1);
  if (!next || routes_[*next].is_default || could_escape(routes_[*next], request.path())) return std::nullopt;
  return next;
}

}  // namespace retry_proxy
