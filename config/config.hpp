#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "policies/policy.hpp"
#include "policies/retry/outcome.hpp"
#include "policies/text.hpp"

// The configuration as plain values. A load has checked them and applied inheritance, so their users need
// not. A member's initialiser is the default of its key, and the tables in config/read/ declare the keys.
namespace retry_proxy::config {

// A TCP address, or a Unix socket if unix_path is set.
struct Address {
  std::string host;        // a name or an IP address without brackets; empty: all interfaces
  std::uint16_t port = 0;  // to listen on, 0 lets the system pick
  std::string unix_path;

  bool operator==(const Address&) const = default;
};

// Returns "127.0.0.1:8080", "[::1]:8080", ":8080" or "unix:/path".
std::string to_string(const Address& address);

// An HTTP proxy that leads out of the network.
struct EgressProxy {
  Address address;
  std::string authorization;  // "Basic ..." from the URL's user and password; a secret

  bool operator==(const EgressProxy&) const = default;
};

// What `upstream.proxy` says. Each Endpoint has what follows for it.
struct EgressRule {
  enum class Kind : std::uint8_t { unstated, off, stated, environment };
  Kind kind = Kind::unstated;
  EgressProxy stated;

  bool operator==(const EgressRule&) const = default;
  bool is_on() const { return kind == Kind::stated || kind == Kind::environment; }
};

// One URL of an upstream.
struct Endpoint {
  Address address;
  bool tls = false;
  std::string authority;      // for Host: no default port, no user; "localhost" for a Unix socket
  std::string base_path;      // empty, or "/v2" with no slash at its end
  std::string authorization;  // "Basic ..." from the URL's user and password; a secret
  std::string url;            // for people: without the password
  std::optional<EgressProxy> proxy;
  std::string proxy_reason;  // for people: why `environment` gave it that proxy, or none

  bool operator==(const Endpoint&) const = default;
};

// Names the way to an upstream, as in "api:443" or "api:443 via egress:3128".
std::string way_to(const Address& address, const std::optional<EgressProxy>& proxy);

// Paths are absolute or empty.
struct UpstreamTls {
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
  std::string server_name;
  bool verify = true;

  bool operator==(const UpstreamTls&) const = default;
};

struct ServerTls {
  std::string cert_file;
  std::string key_file;
  std::optional<std::string> client_ca_file;
  std::vector<std::string> client_authorities;  // the certificates in that file, in DER
};

enum class Http2 : std::uint8_t { automatic, always, never };

struct HeaderEdit {
  std::string name;
  std::optional<std::string> value;  // absent: remove. A secret

  bool operator==(const HeaderEdit&) const = default;
};

// How the callers of an upstream are told apart.
struct CallerRule {
  enum class By : std::uint8_t { credentials, none, client_address, header };
  By by = By::credentials;
  std::string header;

  bool operator==(const CallerRule&) const = default;
};

// Exactly one of `path` and `grpc` is set.
struct HealthCheck {
  std::optional<std::string> path;
  std::optional<std::string> grpc;  // the service; empty asks about the whole server
  Duration every{2'000};
  Duration timeout{1'000};

  bool operator==(const HealthCheck&) const = default;
};

struct Upstream {
  std::vector<Endpoint> endpoints;  // never empty
  Balancing balancing;
  std::optional<HealthCheck> health_check;
  std::optional<ConcurrencySettings> concurrency;
  std::optional<RateLimitSettings> rate_limit;
  bool preserve_host = false;
  std::vector<HeaderEdit> headers;  // may set Host, but no framing or hop-by-hop header
  bool forwarded_headers = true;
  bool forward_credentials = false;
  CallerRule caller;
  Http2 http2 = Http2::automatic;
  Duration idle_timeout{4'000};
  Timeout dead_after = Duration{10'000};
  std::optional<std::size_t> max_connections;
  EgressRule proxy;
  UpstreamTls tls;

  bool operator==(const Upstream&) const = default;
  bool uses_tls() const { return std::ranges::any_of(endpoints, &Endpoint::tls); }
  const std::string& server_name_of(const Endpoint& endpoint) const {
    return tls.server_name.empty() ? endpoint.address.host : tls.server_name;
  }
  // Null if the header is left as the client sent it.
  const HeaderEdit* edit_of(std::string_view name) const {
    const auto found =
        std::ranges::find_if(headers, [name](const auto& edit) { return iequals(edit.name, name); });
    return found == headers.end() ? nullptr : &*found;
  }
  // Whether the endpoint's egress proxy is given requests to forward, rather than asked for tunnels. One that
  // forwards speaks only plain HTTP/1.1, and puts the URL's host in place of any other Host.
  bool is_forwarded(const Endpoint& endpoint) const {
    const HeaderEdit* host = edit_of("Host");
    return endpoint.proxy && !endpoint.tls && http2 != Http2::always && !preserve_host &&
           (host == nullptr || host->value.value_or(endpoint.authority) == endpoint.authority);
  }
};

struct Header {
  std::string name;
  std::string value;

  bool operator==(const Header&) const = default;
};

struct StopOnFailure {};
struct ContinueOnFailure {};
struct FallbackUpstream {
  std::shared_ptr<const Upstream> upstream;
};
struct FallbackResponse {
  int status = 200;
  std::vector<Header> headers;              // no framing or hop-by-hop header
  std::shared_ptr<const std::string> body;  // never null; a `file` is read at load
};
struct FallbackCommand {
  std::string command;
};
using OnFailure =
    std::variant<StopOnFailure, ContinueOnFailure, FallbackUpstream, FallbackResponse, FallbackCommand>;

struct Timeouts {
  Timeout connect = Duration{2'000};
  Timeout attempt = Duration{300'000};
  Timeout idle = Duration{300'000};
  Timeout total;
};

// What `fault` does to a share of a route's attempts. It has a delay, a status or an error, or a delay and
// then one of the others.
struct Injection {
  std::optional<double> share;  // set in any that has been loaded
  std::optional<int> status;
  std::optional<Fault> error;
  Timeout delay;
};

// Returns "10% of attempts fail unsent with 503".
std::string describe_injection(const Injection& fault);

// What a request must have for a route to take it. Every part that is set must hold.
struct Match {
  std::string prefix;  // "/api" with no slash at its end; empty takes every path
  std::string path;
  std::optional<Pattern> regex;      // searched in the path
  std::string host;                  // lower case, may start "*."; has a port only if one must match
  std::vector<std::string> methods;  // upper case
  std::vector<Header> headers;
};

struct Route {
  std::string name;
  Match match;
  std::shared_ptr<const Upstream> upstream;  // shared by the routes that inherit it; null if none is given
  bool strip_prefix = false;
  RetryPolicy retry;
  OnFailure on_failure;
  Timeouts timeouts;
  std::optional<CircuitSettings> circuit_breaker;
  std::optional<Injection> fault;
  bool is_unnamed = false;  // `name` was made from its position, and so changes when it moves
  bool is_default = false;  // made from the top-level keys, not an entry of `routes`
  // Whether these keys of circuit_breaker were left unwritten, and so follow when_open.
  bool implies_breaker_timeout = true;
  bool implies_half_open_requests = true;

  bool holds_requests() const { return circuit_breaker && circuit_breaker->hold; }
  bool has_on_failure() const { return !std::holds_alternative<StopOnFailure>(on_failure); }
  // Null if on_failure is anything else.
  const Upstream* fallback_upstream() const {
    const auto* fallback = std::get_if<FallbackUpstream>(&on_failure);
    return fallback != nullptr ? fallback->upstream.get() : nullptr;
  }
};

enum class LogLevel : std::uint8_t { trace, debug, info, warn, error, off };
enum class LogFormat : std::uint8_t { text, json };
enum class AccessLog : std::uint8_t { all, failures, off };

struct Log {
  LogLevel level = LogLevel::info;
  LogFormat format = LogFormat::text;
  AccessLog access = AccessLog::failures;
  Timeout slower_than;
  std::vector<std::string> headers;  // none holds credentials
};

struct Shutdown {
  Duration delay{0};
  Duration timeout{25'000};
};

struct Limits {
  std::size_t header_size = 64 << 10;
  Timeout header_timeout = Duration{10'000};
  Timeout client_idle = Duration{300'000};
  std::optional<std::size_t> connections;  // absent: what the descriptor limit allows
  std::uint64_t replay_body = 64ULL << 20;
  std::uint64_t replay_memory = 64ULL << 20;
  std::uint64_t replay_disk = 1ULL << 30;
};

// A Valkey or Redis server.
struct Store {
  Address address;
  bool tls = false;
  std::string user;
  std::optional<std::string> password;  // a secret
  int database = 0;
  std::string url;  // for people: without the user and password

  bool operator==(const Store&) const = default;
};

struct Fleet {
  Store store;
  std::string name = "default";
  UpstreamTls tls;

  bool operator==(const Fleet&) const = default;
};

struct Tracing {
  Endpoint endpoint;  // its path ends in /v1/traces; never a Unix socket
  double sample = 1;
  std::string service_name = "retry-proxy";
  std::vector<Header> resource;  // OTEL_RESOURCE_ATTRIBUTES, less service.name
  std::vector<Header> headers;   // secrets
  UpstreamTls tls;
};

struct Config {
  std::vector<Address> listen;  // never empty
  std::optional<Address> admin;
  std::optional<Address> control;      // a Unix socket
  std::optional<std::size_t> workers;  // absent: auto
  std::optional<ServerTls> tls;
  // In file order, then "default" if there is a top-level upstream or no other route.
  std::vector<Route> routes;
  Route top_level;  // what the routes inherit, whether or not it serves as "default"
  std::optional<Fleet> fleet;
  std::optional<Tracing> tracing;
  std::optional<std::string> request_id;  // the header
  Log log;
  Shutdown shutdown;
  Limits limits;
};

}  // namespace retry_proxy::config
