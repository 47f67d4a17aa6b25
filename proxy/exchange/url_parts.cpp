#include "proxy/exchange/url_parts.hpp"

#include <cstdint>

#include "policies/text.hpp"

namespace retry_proxy {

UrlParts::UrlParts(std::string_view text) : rest(text) {
  const auto take_until = [this](std::string_view ends) {
    const std::string_view part = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(part.size());
    return part;
  };
  if (const std::size_t end = text.find_first_of(":/?#"); end != std::string_view::npos && text[end] == ':') {
    scheme = take_until(":");
    rest.remove_prefix(1);
  }
  if (rest.starts_with("//")) {
    rest.remove_prefix(2);
    authority = take_until("/?#");
  }
  origin = text.substr(0, text.size() - rest.size());
  const std::string_view path_and_rest = rest;
  path = take_until("?#");
  // In a URI template, "{?page}" and "{/id}" follow the path.
  if (path.ends_with('{') && !rest.empty()) path.remove_suffix(1);
  path = path.substr(0, path.find("{/"));
  rest = path_and_rest.substr(path.size());
}

bool UrlParts::is_http() const { return iequals(scheme, "http") || iequals(scheme, "https"); }

bool UrlParts::is_websocket() const { return iequals(scheme, "ws") || iequals(scheme, "wss"); }

bool UrlParts::is_secure(bool page_is_secure) const {
  return scheme.empty() ? page_is_secure : iequals(scheme, "https") || iequals(scheme, "wss");
}

HostAndPort::HostAndPort(std::string_view authority, bool is_secure)
    : host(without_port(authority)), port(is_secure ? 443 : 80) {
  if (authority.size() > host.size() + 1) {
    const auto stated = parse_number<std::uint16_t>(authority.substr(host.size() + 1));
    port = stated ? *stated : -1;
  }
  if (host.ends_with('.')) host.remove_suffix(1);
}

bool HostAndPort::operator==(const HostAndPort& other) const {
  return port == other.port && iequals(host, other.host);
}

}  // namespace retry_proxy
