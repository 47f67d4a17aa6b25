#include "proxy/upstream/egress.hpp"

#include <array>

#include "policies/structured_field.hpp"

namespace retry_proxy {
namespace {

enum class Author : std::uint8_t { upstream, proxy_before_sending, proxy };

// Each hop appends itself to Via and Proxy-Status, so this is the nearest one that did.
std::string_view last_member(std::string_view list) {
  std::string_view member;
  while (!list.empty()) member = next_member(list);
  return member;
}

// The upstream may be behind proxies of its own, whose errors are its answers. So only a member that bears
// the egress proxy's name counts.
Author author_by_proxy_status(const Fields& fields, const config::Address& proxy) {
  // These errors of RFC 9209 arise before there is a connection to send on.
  static constexpr std::array<std::string_view, 8> early{
      "dns_timeout",        "dns_error",          "destination_not_found",     "destination_ip_prohibited",
      "connection_refused", "connection_timeout", "destination_ip_unroutable", "http_request_denied"};
  const std::string list = fields.join("Proxy-Status", ",");
  std::string_view member = last_member(list);
  const std::string_view name = without_quotes(next_member(member, ';'));
  const auto error = parameter_in(member, ';', "error");
  if (!error || !(iequals(name, proxy.host) || iequals(name, to_string(proxy)))) return Author::upstream;
  return std::ranges::count(early, *error) > 0 ? Author::proxy_before_sending : Author::proxy;
}

Author author_of(const ResponseHead& response, const config::Address& proxy, bool has_content) {
  const Fields& fields = response.fields;
  const std::string via = fields.join("Via", ",");
  // tinyproxy adds Via to what it relays, and not to its own errors. Squid adds it to both.
  if (via.empty() && fields.find("Server").value_or("").starts_with("tinyproxy")) {
    const bool is_early = response.status < 500 || response.reason == "Unable to connect";
    return is_early ? Author::proxy_before_sending : Author::proxy;
  }
  const auto error = fields.find("X-Squid-Error");
  const bool is_from_squid =
      via.empty() || (via.find(',') == std::string::npos && via.find("(squid") != std::string::npos);
  if (!error || !is_from_squid) return author_by_proxy_status(fields, proxy);
  // Squid may deny a request for what the response holds, and may have sent one without a body to another of
  // the upstream's addresses before it failed to connect. Without Via, the error may be another Squid's.
  const bool is_early =
      error->starts_with("ERR_DNS_FAIL") || (has_content && error->starts_with("ERR_CONNECT_FAIL"));
  return is_early && !via.empty() ? Author::proxy_before_sending : Author::proxy;
}

}  // namespace

RequestHead forwarded_request(RequestHead request, const config::Address& upstream,
                              const config::EgressProxy& proxy) {
  // The proxy goes where the request says, so nothing of the client's may have a say in the authority.
  request.authority = to_string(upstream);
  if (upstream.port == 80) request.authority.resize(request.authority.rfind(':'));
  // An empty path is how `OPTIONS *` is put to a proxy.
  request.target = "http://" + request.authority + (request.target.starts_with('/') ? request.target : "");
  if (!proxy.authorization.empty()) request.fields.add("Proxy-Authorization", proxy.authorization);
  return request;
}

std::optional<Failure> egress_failure_in(const ResponseHead& response, const config::EgressProxy& proxy,
                                         bool has_content) {
  const int status = response.status;
  if (status == 407) return egress_refusal(proxy, status);
  // Squid's pages for the other errors can quote the request, with its Proxy-Authorization.
  if (status < 400) return std::nullopt;
  const Author author = author_of(response, proxy.address, has_content);
  if (author == Author::upstream) return std::nullopt;
  Failure failure = egress_refusal(proxy, status);
  failure.sent = author == Author::proxy;
  return failure;
}

bool closes_unannounced(const ResponseHead& response) {
  return last_member(response.fields.join("Via", ",")).find("(tinyproxy") != std::string_view::npos;
}

Failure egress_refusal(const config::EgressProxy& proxy, int status) {
  std::string detail = to_string(proxy.address) + " answered " + std::to_string(status);
  // tinyproxy answers a wrong password with 401.
  const bool wants_credentials = status == 407 || status == 401;
  if (wants_credentials)
    detail +=
        proxy.authorization.empty() ? ", and its URL has no credentials" : " to the credentials in its URL";
  const Fault fault = wants_credentials || status == 403 ? Fault::egress_denied : Fault::egress_failed;
  return {.fault = fault, .detail = std::move(detail), .sent = false};
}

Failure egress_failure(const config::EgressProxy& proxy, const Failure& cause) {
  const std::string name = to_string(proxy.address);
  // These two are treated in ways of their own, whoever is at the other end.
  if (cause.fault == Fault::connect_timeout || cause.fault == Fault::out_of_resources) {
    const std::string way = "through the egress proxy " + name;
    return {cause.fault, cause.detail.empty() ? way : cause.detail + ", " + way, false};
  }
  return {Fault::egress_failed, name + ": " + cause.text(), false};
}

}  // namespace retry_proxy
