#pragma once

#include <optional>
#include <span>
#include <string>

#include "proxy/exchange/url_parts.hpp"
#include "proxy/routing/router.hpp"

namespace retry_proxy {

// The way that one request took to the upstream that answered it.
struct Passage {
  const RequestHead& request;  // as the client sent it
  const config::Route& route;
  const config::Upstream& upstream;
  const config::Endpoint& endpoint;
  // Other routes may lead to the same upstream, or own a path that it names.
  const Router& router;
  std::span<const config::Route> routes;
};

// Where it is unclear whose an address is, a redirect is taken for the service's own, and a mention is left
// alone.
enum class AddressUse : std::uint8_t { redirect, mention };

// Finds the client's way to an address that an upstream wrote. A service may write its own address, or the
// public one, or a mix of the two, and the result has the route's prefix once in any case. Each function
// returns nothing if the address should stay as it is.
class AddressMap {
 public:
  explicit AddressMap(const Passage& passage);

  // Takes a URL or a reference relative to the request.
  std::optional<std::string> public_url(std::string_view reference,
                                        AddressUse use = AddressUse::mention) const;
  std::optional<std::string> public_cookie_path(std::string_view path) const;
  // Whether a cookie's Domain covers the upstream, but would have the client refuse the cookie.
  bool is_private_domain(std::string_view domain) const;

 private:
  std::optional<std::string> from_url(const UrlParts& url, AddressUse use) const;
  std::optional<std::string> from_public_url(const UrlParts& url) const;
  std::optional<std::string> from_relative_path(const UrlParts& url) const;
  std::optional<std::string> with_origin(const UrlParts& url, const std::string& path) const;
  bool names(const UrlParts& url, std::string_view authority) const;
  bool is_at(const UrlParts& url, const config::Endpoint& endpoint) const;

  std::optional<std::string> own_path(std::string_view path, const config::Endpoint& endpoint,
                                      AddressUse use) const;
  std::optional<std::string> path_by_another_route(std::string_view path,
                                                   const config::Endpoint& endpoint) const;
  std::optional<std::string> routed_path(std::string_view path, std::string_view base) const;
  std::string_view take_outer_prefix(std::string_view& path, std::string_view base) const;
  bool may_be_a_neighbours(std::string_view path) const;
  const config::Route* route_taking(std::string_view method, std::string_view path) const;

  Passage passage_;
  std::string_view prefix_;          // what the route strips
  std::string_view outer_prefix_;    // what an ingress in front has stripped, and told the upstream of
  std::string_view forwarded_host_;  // as the upstream was told it
  std::string_view forwarded_scheme_;
  bool is_secure_;  // as the client sees it
};

}  // namespace retry_proxy
