#pragma once

#include <string_view>

namespace retry_proxy {

// A URL or a relative reference, cut up and not checked or decoded: servers write URLs that a strict parser
// would refuse, and clients follow them.
struct UrlParts {
  explicit UrlParts(std::string_view text);

  // Whether it has an authority, and a scheme that the proxy carries or none.
  bool is_web() const { return !authority.empty() && (scheme.empty() || is_http() || is_websocket()); }
  bool is_http() const;
  bool is_websocket() const;
  // With no scheme, it is as secure as the page that it is on.
  bool is_secure(bool page_is_secure) const;

  std::string_view origin;  // all that comes before the path
  std::string_view scheme;
  std::string_view authority;
  std::string_view path;
  std::string_view rest;  // the query and the fragment
};

// An authority, with the port filled in if it is the scheme's own.
struct HostAndPort {
  HostAndPort(std::string_view authority, bool is_secure);
  bool operator==(const HostAndPort& other) const;

  std::string_view host;  // with no dot at its end
  int port;               // negative if malformed
};

}  // namespace retry_proxy
