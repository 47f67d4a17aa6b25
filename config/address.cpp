#include <openssl/evp.h>
#include <sys/un.h>

#include <boost/url/ipv6_address.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>

#include "config/scalars.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

constexpr std::string_view unix_scheme = "unix:";
constexpr auto npos = std::string_view::npos;

Parsed<Address> parse_unix_address(std::string_view text) {
  auto path = text.substr(unix_scheme.size());
  if (path.starts_with("///")) path.remove_prefix(2);
  if (path.empty() || path.ends_with('/')) return "expected a socket's path, as in unix:/run/app.sock";
  if (path.size() >= sizeof(sockaddr_un::sun_path)) return "a socket's path holds at most 107 bytes";
  return Address{.unix_path = std::string(path)};
}

std::string basic_credentials(const std::string& user_and_password) {
  std::string encoded(4 * ((user_and_password.size() + 2) / 3), '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                  reinterpret_cast<const unsigned char*>(user_and_password.data()),
                  static_cast<int>(user_and_password.size()));
  return "Basic " + encoded;
}

// A path or a password can hold "://" too, so only the first colon counts.
bool has_scheme(std::string_view url) {
  const auto colon = url.find(':');
  return colon != npos && url.substr(colon).starts_with("://");
}

struct HostAndPort {
  std::string host;
  std::optional<std::string> port;
};

// Leaves a plain name in their place. Boost.URL 1.81 ends the host early in "10.0.0.1.nip.io" and in
// "user:p@ss@host", and the port in "host:80x", and takes what is left for the path.
HostAndPort take_host_and_port(std::string& url) {
  std::size_t start = url.find("://") + 3;
  const std::size_t end = std::min(url.find_first_of("/?#", start), url.size());
  if (const auto at = url.find('@', start); at < end) start = at + 1;
  const std::string text = to_lower(url.substr(start, end - start));
  url.replace(start, end - start, "host");
  const std::string host(without_port(text));
  if (host == text) return {.host = host};
  return {host, text.substr(host.size() + 1)};
}

Parsed<Endpoint> to_endpoint(const boost::urls::url_view& url, const HostAndPort& server) {
  const bool tls = url.scheme_id() == boost::urls::scheme::https;
  if (!tls && url.scheme_id() != boost::urls::scheme::http) return "the scheme must be http, https or unix";
  const std::string& host = server.host;
  if (!is_host(host)) return "expected a host name or address, as in http://127.0.0.1:3000";
  const std::uint16_t usual_port = tls ? 443 : 80;
  const auto port = server.port ? parse_number<std::uint16_t>(*server.port) : usual_port;
  if (port.value_or(0) == 0) return "the port must be from 1 to 65535";
  if (url.has_query() || url.has_fragment()) return "the URL cannot have a query or a fragment";

  Endpoint endpoint{.address = {to_lower(without_brackets(host)), *port}, .tls = tls};
  endpoint.authority = *port == usual_port ? host : host + ':' + std::to_string(*port);
  endpoint.base_path = std::string(url.encoded_path());
  while (endpoint.base_path.ends_with('/')) endpoint.base_path.pop_back();
  if (has_dot_segment(endpoint.base_path)) return R"(the URL's path cannot hold "." or "..")";
  if (url.has_userinfo()) endpoint.authorization = basic_credentials(url.user() + ':' + url.password());
  endpoint.url = (tls ? "https://" : "http://") + endpoint.authority + endpoint.base_path;
  return endpoint;
}

Parsed<Store> to_store(const boost::urls::url_view& url, const HostAndPort& server) {
  constexpr std::uint16_t usual_port = 6379;
  const std::string scheme = to_lower(std::string(url.scheme()));
  const bool tls = scheme == "rediss" || scheme == "valkeys";
  if (!tls && scheme != "redis" && scheme != "valkey")
    return "the scheme must be redis, rediss, valkey or valkeys";
  if (!is_host(server.host)) return "expected a host name or address, as in redis://valkey:6379";
  const auto port = server.port ? parse_number<std::uint16_t>(*server.port) : usual_port;
  if (port.value_or(0) == 0) return "the port must be from 1 to 65535";
  if (url.has_query() || url.has_fragment()) return "the URL cannot have a query or a fragment";
  const std::string path(url.encoded_path());
  const int database = path.size() > 1 ? parse_number<int>(path.substr(1)).value_or(-1) : 0;
  if (database < 0) return "the URL's path must be the number of a database, as in redis://valkey/2";

  Store store{.address = {to_lower(without_brackets(server.host)), *port}, .tls = tls, .database = database};
  // As for redis-cli, a lone word before the "@" is the password.
  if (url.has_password()) store.user = url.user();
  const std::string password = url.has_password() ? url.password() : url.user();
  if (!password.empty() || !store.user.empty()) store.password = password;
  store.url =
      scheme + "://" + to_string(store.address) + (database > 0 ? '/' + std::to_string(database) : "");
  return store;
}

}  // namespace

std::string to_string(const Address& address) {
  if (!address.unix_path.empty()) return std::string(unix_scheme) + address.unix_path;
  const bool is_ipv6 = address.host.find(':') != npos;
  return (is_ipv6 ? '[' + address.host + ']' : address.host) + ':' + std::to_string(address.port);
}

std::string way_to(const Address& address, const std::optional<EgressProxy>& proxy) {
  return proxy ? to_string(address) + " via " + to_string(proxy->address) : to_string(address);
}

bool is_host(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) {
    return boost::urls::parse_ipv6_address(without_brackets(text)).has_value();
  }
  constexpr std::size_t longest_name = 254;
  return !text.empty() && text.size() <= longest_name && text[0] != '.' && text.find("..") == npos &&
         to_lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == npos;
}

bool has_dot_segment(std::string_view path) {
  while (!path.empty()) {
    if (dots_in(next_item(path, '/')) > 0) return true;
  }
  return false;
}

Parsed<Address> parse_listen_address(std::string_view text) {
  text = trim(text);
  if (istarts_with(text, unix_scheme)) return parse_unix_address(text);
  const auto colon = text.rfind(':');
  const auto port = parse_number<std::int64_t>(text.substr(colon + 1));
  auto host = colon == npos ? "127.0.0.1" : text.substr(0, colon);
  if (host == "*") host = {};
  if (!port || !(host.empty() || is_host(host))) {
    return R"(expected an address such as 8080, :8080, 127.0.0.1:8080, "[::1]:8080" or unix:/path)";
  }
  if (*port < 0 || *port > UINT16_MAX) return "the port must be from 0 to 65535";
  return Address{to_lower(without_brackets(host)), static_cast<std::uint16_t>(*port)};
}

Parsed<Address> parse_socket_path(std::string_view text) {
  text = trim(text);
  if (istarts_with(text, unix_scheme)) return parse_unix_address(text);
  if (text.empty() || text.ends_with('/') || text.find("://") != npos || parse_boolean(text).has_value() ||
      std::holds_alternative<Address>(parse_listen_address(text))) {
    return "expected the path of a Unix socket, such as /run/retry-proxy/control";
  }
  return parse_unix_address(std::string(unix_scheme).append(text));
}

Parsed<Endpoint> parse_endpoint(std::string_view text) {
  text = trim(text);
  if (istarts_with(text, unix_scheme)) {
    const auto parsed = parse_unix_address(text);
    const auto* address = std::get_if<Address>(&parsed);
    if (address == nullptr) return std::get<std::string>(parsed);
    return Endpoint{.address = *address, .authority = "localhost", .url = to_string(*address)};
  }
  if (istarts_with(text, "http://unix:/"))
    return "write a Unix socket as unix:/path, with no http:// before it";
  if (text.find(" weight=") != npos || text.find(" max_fails=") != npos || text.ends_with(" backup"))
    return "a URL takes no parameters of nginx's server lines; see balance, eject and on_failure";
  std::string whole = (has_scheme(text) ? "" : "http://") + std::string(text);
  const HostAndPort server = take_host_and_port(whole);
  const auto url = boost::urls::parse_uri(whole);
  Parsed<Endpoint> endpoint = "expected a URL such as http://127.0.0.1:3000, or host:port";
  if (url && (has_scheme(text) || server.port)) endpoint = to_endpoint(*url, server);
  auto* error = std::get_if<std::string>(&endpoint);
  if (error != nullptr && text.find('@') != npos) *error += "; percent-encode any signs in a password";
  return endpoint;
}

Parsed<EgressProxy> parse_egress_proxy(std::string_view text) {
  text = trim(text);
  if ((has_scheme(text) && !istarts_with(text, "http://")) || istarts_with(text, "unix:/"))
    return "a proxy's URL must start with http://, also for https upstreams; SOCKS and TLS to a proxy are "
           "not supported";
  const auto parsed = parse_endpoint((has_scheme(text) ? "" : "http://") + std::string(text));
  const auto* endpoint = std::get_if<Endpoint>(&parsed);
  if (endpoint == nullptr) return std::get<std::string>(parsed);
  if (!endpoint->base_path.empty())
    return "a proxy's URL cannot have a path; percent-encode any signs in a password";
  return EgressProxy{endpoint->address, endpoint->authorization};
}

Parsed<Store> parse_store(std::string_view text) {
  std::string whole(trim(text));
  Parsed<Store> store = "expected a URL such as redis://valkey:6379";
  if (!has_scheme(whole)) return store;
  const HostAndPort server = take_host_and_port(whole);
  if (const auto url = boost::urls::parse_uri(whole)) store = to_store(*url, server);
  auto* error = std::get_if<std::string>(&store);
  if (error != nullptr && text.find('@') != npos) *error += "; percent-encode any signs in a password";
  return store;
}

}  // namespace retry_proxy::config
