#include "proxy/exchange/addresses.hpp"

#include "proxy/routing/path.hpp"

namespace retry_proxy {
namespace {

std::string_view stripped_prefix(const config::Route& route) {
  return route.strip_prefix ? std::string_view(route.match.prefix) : std::string_view();
}

// Puts one prefix in place of another. What follows it may be empty or only a query.
std::string rebased(std::string_view target, std::string_view old_prefix, std::string_view new_prefix) {
  std::string result(new_prefix);
  target.remove_prefix(old_prefix.size());
  if (result.empty() && !target.starts_with('/')) result = "/";
  return result.append(target);
}

// Removes "scheme://authority" from the front of a URL if it is this one.
bool strip_origin(std::string_view& url, bool tls, const std::string& own_authority) {
  const std::string_view scheme = tls ? "https://" : "http://";
  if (!istarts_with(url, scheme)) return false;
  const std::size_t end = std::min(url.find_first_of("/?#", scheme.size()), url.size());
  const std::string_view authority = url.substr(scheme.size(), end - scheme.size());
  const std::string with_port = own_authority + (tls ? ":443" : ":80");
  if (!iequals(authority, own_authority) && !iequals(authority, with_port)) return false;
  url.remove_prefix(end);
  return true;
}

}  // namespace

std::string target_to_send(const RequestHead& request, const config::Route& route,
                           const config::Endpoint& endpoint) {
  return request.target == "*" ? "*" : rebased(request.target, stripped_prefix(route), endpoint.base_path);
}

const std::string& authority_to_send(const RequestHead& request, const config::Upstream& upstream,
                                     const config::Endpoint& endpoint) {
  if (const auto* edit = upstream.edit_of("Host"); edit != nullptr && edit->value) return *edit->value;
  return upstream.preserve_host && !request.authority.empty() ? request.authority : endpoint.authority;
}

void rewrite_addresses(Fields& response, const RequestHead& request, const config::Route& route,
                       const config::Upstream& upstream, const config::Endpoint& endpoint) {
  const auto location = response.find("Location");
  if (!location) return;
  std::string_view target = *location;
  const bool is_path = target.starts_with('/') && !target.starts_with("//");
  if (!is_path && !strip_origin(target, endpoint.tls, endpoint.authority) &&
      !strip_origin(target, endpoint.tls, authority_to_send(request, upstream, endpoint))) {
    return;
  }
  if (!is_under(target.substr(0, target.find_first_of("?#")), endpoint.base_path)) return;

  std::string turned = rebased(target, endpoint.base_path, stripped_prefix(route));
  // A path that now begins "//" would be read as another host.
  if (!request.authority.empty() && (!is_path || turned.starts_with("//"))) {
    const bool secure = request.secure || request.fields.find("X-Forwarded-Proto") == "https";
    turned = (secure ? "https://" : "http://") + request.authority + turned;
  }
  if (!turned.starts_with("//")) response.set("Location", turned);
}

}  // namespace retry_proxy
