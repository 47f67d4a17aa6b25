#include "proxy/exchange/address_map.hpp"

#include "proxy/exchange/addresses.hpp"
#include "proxy/routing/path.hpp"

namespace retry_proxy {
namespace {

std::string_view first_in(std::string_view list) { return next_item(list); }

// Returns what the upstream got in one of the X-Forwarded fields.
std::string_view forwarded_value(const Passage& passage, std::string_view name, std::string_view added) {
  if (const auto* edit = passage.upstream.edit_of(name)) return edit->value ? first_in(*edit->value) : "";
  return first_in(
      passage.request.fields.find(name).value_or(passage.upstream.forwarded_headers ? added : ""));
}

std::string resolved_path(std::string_view path) {
  std::string resolved(path);
  remove_dot_segments(resolved);
  return resolved;
}

std::string path_beside(std::string_view page, std::string_view relative_path) {
  return resolved_path(std::string(page.substr(0, page.rfind('/') + 1)).append(relative_path));
}

// Browsers take a backslash for a slash, and skip tabs.
bool could_read_as_host(std::string_view path) {
  return path.size() > 1 && (path[1] == '/' || path[1] == '\\' || path[1] == '\t');
}

bool is_within_domain(std::string_view authority, std::string_view domain) {
  std::string_view host = HostAndPort(authority, false).host;
  if (host.size() > domain.size() && host[host.size() - domain.size() - 1] == '.')
    host.remove_prefix(host.size() - domain.size());
  return iequals(host, domain);
}

bool takes(const config::Route& route, std::string_view path) {
  const config::Match& match = route.match;
  return is_under(path, match.prefix) && (match.path.empty() || match.path == path) &&
         (!match.regex || match.regex->found_in(path)) && !could_escape(route, path);
}

bool takes_any_path(const config::Match& match) {
  return match.prefix.empty() && match.path.empty() && !match.regex;
}

}  // namespace

AddressMap::AddressMap(const Passage& passage)
    : passage_(passage),
      prefix_(stripped_prefix(passage.route)),
      outer_prefix_(forwarded_value(passage, "X-Forwarded-Prefix", "")),
      forwarded_host_(forwarded_value(passage, "X-Forwarded-Host", passage.request.authority)),
      forwarded_scheme_(
          forwarded_value(passage, "X-Forwarded-Proto", passage.request.secure ? "https" : "http")),
      is_secure_(passage.request.secure ||
                 iequals(first_in(passage.request.fields.find("X-Forwarded-Proto").value_or("")), "https")) {
  if (outer_prefix_.ends_with('/')) outer_prefix_.remove_suffix(1);
  if (outer_prefix_.ends_with(prefix_)) outer_prefix_.remove_suffix(prefix_.size());
}

std::optional<std::string> AddressMap::public_url(std::string_view reference, AddressUse use) const {
  const UrlParts url(reference);
  if (!url.origin.empty()) return url.is_web() ? from_url(url, use) : std::nullopt;
  if (!url.path.starts_with('/')) return from_relative_path(url);
  const std::string written = resolved_path(url.path);
  if (use == AddressUse::mention && may_be_a_neighbours(written)) return std::nullopt;
  const auto path = own_path(written, passage_.endpoint, use);
  return path && *path != written ? with_origin(url, *path) : std::nullopt;
}

std::optional<std::string> AddressMap::from_url(const UrlParts& url, AddressUse use) const {
  const std::string written = resolved_path(url.path);
  // Under preserve_host the public address is the upstream's too, and the service may mean either.
  if (names(url, passage_.request.authority)) {
    if (use == AddressUse::mention) return from_public_url(url);
    if (url.is_secure(is_secure_) != passage_.endpoint.tls && may_be_a_neighbours(written))
      return std::nullopt;
  }
  const auto path_at = [&](const config::Endpoint& endpoint) -> std::optional<std::string> {
    if (!is_at(url, endpoint)) return std::nullopt;
    auto path = own_path(written, endpoint, AddressUse::mention);
    if (!path) path = path_by_another_route(written, endpoint);
    return path ? path : own_path(written, endpoint, use);
  };
  // Two URLs of an upstream may differ only in their paths, so the one that answered goes first.
  if (const auto path = path_at(passage_.endpoint)) return with_origin(url, *path);
  for (const config::Endpoint& endpoint : passage_.upstream.endpoints) {
    if (const auto path = path_at(endpoint)) return with_origin(url, *path);
  }
  return from_public_url(url);
}

bool AddressMap::names(const UrlParts& url, std::string_view authority) const {
  const bool is_secure = url.is_secure(is_secure_);
  return !authority.empty() && HostAndPort(url.authority, is_secure) == HostAndPort(authority, is_secure);
}

// The service may have put the public host before a path of its own. It may also mean just what it says, and
// link to a neighbour.
std::optional<std::string> AddressMap::from_public_url(const UrlParts& url) const {
  const bool names_proxy = names(url, passage_.request.authority);
  if (!names(url, forwarded_host_) && !(names_proxy && passage_.upstream.preserve_host)) return std::nullopt;
  const std::string written = resolved_path(url.path.empty() ? "/" : url.path);
  const auto path = own_path(resolved_path(url.path), passage_.endpoint, AddressUse::mention);
  if (!path || *path == written) return std::nullopt;

  const config::Route* owner = names_proxy ? route_taking("GET", written) : nullptr;
  const bool has_base_path = !passage_.endpoint.base_path.empty();
  if (owner != nullptr && owner->name != passage_.route.name &&
      !(has_base_path && takes_any_path(owner->match)))
    return std::nullopt;
  // An ingress may have neighbours that no route knows, so only a base path shows a path to be the service's.
  const Fields& fields = passage_.request.fields;
  const bool is_behind_ingress = fields.contains("X-Forwarded-Host") || fields.contains("X-Forwarded-For") ||
                                 fields.contains("X-Forwarded-Proto");
  if (is_behind_ingress && !has_base_path) return std::nullopt;
  return std::string(url.origin).append(*path).append(url.rest);
}

// Most lead to the same place from the client's address for the page as from the upstream's.
std::optional<std::string> AddressMap::from_relative_path(const UrlParts& url) const {
  const std::string_view page = passage_.request.path();
  if (url.path.empty() || !page.starts_with('/')) return std::nullopt;
  const std::string_view base = passage_.endpoint.base_path;
  const std::string meant = path_beside(rebased(page, prefix_, base), url.path);
  if (!is_under(meant, base)) return std::nullopt;
  const std::string path = rebased(meant, base, prefix_);
  const std::string as_resolved = path_beside(page, url.path);
  if (path == as_resolved || may_be_a_neighbours(as_resolved) || !takes(passage_.route, path))
    return std::nullopt;
  return with_origin(url, path);
}

std::optional<std::string> AddressMap::with_origin(const UrlParts& url, const std::string& path) const {
  const std::string& authority = passage_.request.authority;
  const bool is_misleading = could_read_as_host(path);
  if (authority.empty() && is_misleading) return std::nullopt;
  if (authority.empty() || (url.origin.empty() && !is_misleading)) return std::string(path).append(url.rest);
  std::string result;
  if (!url.origin.starts_with("//"))
    result.append(url.is_websocket() ? "ws" : "http").append(is_secure_ ? "s:" : ":");
  return result.append("//").append(authority).append(path).append(url.rest);
}

bool AddressMap::is_at(const UrlParts& url, const config::Endpoint& endpoint) const {
  const bool is_secure = url.is_secure(endpoint.tls);
  const HostAndPort named(url.authority, is_secure);
  // A service may join its Host to the scheme that it was told. Any other change of scheme is a real one,
  // such as a redirect to TLS, and would come back for ever if it were turned.
  if (is_secure != endpoint.tls && !iequals(forwarded_scheme_, is_secure ? "https" : "http")) return false;
  const auto is_named = [&](std::string_view authority) {
    HostAndPort own(authority, is_secure);
    if (named == own) return true;
    // nginx and Apache join the name in Host to the port that they listen on.
    own.port = endpoint.address.port;
    return named == own;
  };
  return is_named(endpoint.authority) ||
         is_named(authority_to_send(passage_.request, passage_.upstream, endpoint));
}

// A redirect that stays would send the client past the proxy for certain, so it is turned even if this route
// will not take it. Another may, or an ingress in front.
std::optional<std::string> AddressMap::own_path(std::string_view path, const config::Endpoint& endpoint,
                                                AddressUse use) const {
  const std::string_view outer = take_outer_prefix(path, endpoint.base_path);
  const auto routed = routed_path(path, endpoint.base_path);
  if (!routed || (use == AddressUse::mention && !takes(passage_.route, *routed))) return std::nullopt;
  return std::string(outer).append(*routed);
}

std::string_view AddressMap::take_outer_prefix(std::string_view& path, std::string_view base) const {
  if (!is_under(path, outer_prefix_) || path == outer_prefix_ || is_under(base, outer_prefix_)) return {};
  path.remove_prefix(outer_prefix_.size());
  return outer_prefix_;
}

std::optional<std::string> AddressMap::routed_path(std::string_view path, std::string_view base) const {
  const std::string_view page = passage_.request.path();
  // A service that was just asked for a path that begins like the prefix has such paths of its own.
  if (is_under(path, prefix_) && !is_under(rebased(page, prefix_, base), prefix_)) {
    // One that puts the prefix before its whole path has left the base path in.
    const std::string both = std::string(prefix_).append(base);
    return is_under(path, both) && !is_under(page, both) ? rebased(path, both, prefix_) : std::string(path);
  }
  return is_under(path, base) ? std::optional(rebased(path, base, prefix_)) : std::nullopt;
}

std::optional<std::string> AddressMap::path_by_another_route(std::string_view path,
                                                             const config::Endpoint& endpoint) const {
  for (const config::Route& route : passage_.routes) {
    if (!route.upstream) continue;
    for (const config::Endpoint& other : route.upstream->endpoints) {
      if (other.address != endpoint.address || !is_under(path, other.base_path)) continue;
      std::string routed = rebased(path, other.base_path, stripped_prefix(route));
      if (takes(route, routed) &&
          (route_taking("GET", routed) == &route || route_taking(passage_.request.method, routed) == &route))
        return routed;
    }
  }
  return std::nullopt;
}

// A base path shows a path to be the service's own. Without one, a route that names the path has a claim too.
bool AddressMap::may_be_a_neighbours(std::string_view path) const {
  if (!passage_.endpoint.base_path.empty() || prefix_.empty()) return false;
  const config::Route* owner = route_taking("GET", path);
  return owner != nullptr && owner->name != passage_.route.name && !takes_any_path(owner->match);
}

const config::Route* AddressMap::route_taking(std::string_view method, std::string_view path) const {
  RequestHead next = passage_.request;
  next.method = method;
  next.target = path;
  const auto index = passage_.router.find(next);
  return index ? &passage_.routes[*index] : nullptr;
}

std::optional<std::string> AddressMap::public_cookie_path(std::string_view path) const {
  const std::string_view base = passage_.endpoint.base_path;
  if (!path.starts_with('/') || path == outer_prefix_) return std::nullopt;
  const std::string_view outer = take_outer_prefix(path, base);
  const std::string_view folder = path.substr(0, path.size() - (path.ends_with('/') ? 1 : 0));
  // Such a cookie reaches the whole route already. Narrowing it would keep it from other routes, and void a
  // __Host- cookie.
  if (is_under(prefix_, folder) || may_be_a_neighbours(path)) return std::nullopt;
  std::optional<std::string> routed = routed_path(path, base);
  // One for more than the base path is narrowed, unless another route takes it to the upstream as it is.
  if (!routed && is_under(base, folder) && path_by_another_route(path, passage_.endpoint) != path)
    routed = rebased(base, base, prefix_);
  return routed ? std::optional(std::string(outer).append(*routed)) : std::nullopt;
}

bool AddressMap::is_private_domain(std::string_view domain) const {
  if (domain.starts_with('.')) domain.remove_prefix(1);
  if (domain.empty() || is_within_domain(passage_.request.authority, domain) ||
      is_within_domain(first_in(passage_.request.fields.find("X-Forwarded-Host").value_or("")), domain)) {
    return false;
  }
  return std::ranges::any_of(passage_.upstream.endpoints, [&](const config::Endpoint& endpoint) {
    return is_within_domain(endpoint.authority, domain) ||
           is_within_domain(authority_to_send(passage_.request, passage_.upstream, endpoint), domain);
  });
}

}  // namespace retry_proxy
