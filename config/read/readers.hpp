#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "config/config.hpp"
#include "config/read/section.hpp"

// One reader for each part of the file. Those that take a setting by reference lay the file's keys over it.
namespace retry_proxy::config {

// What a retry_config block comes to, with what its heirs need to know of how it was written.
struct RetrySettings {
  RetryPolicy policy;
  OnFailure on_failure;
  // What a shorthand such as `backoff: full_jitter` set goes when a route names another backoff.
  bool jitter_is_implied = false;
  bool spread_is_implied = false;
};

// Two defaults depend on when_open, which a route may change.
struct BreakerSettings {
  bool enabled = false;
  CircuitSettings settings;
  std::optional<Duration> timeout;
  std::optional<int> half_open_requests;

  std::optional<CircuitSettings> effective() const;
};

// read_server.cpp: everything but the routes.
void read_server(const Section& file, Config& config);

// read_routes.cpp
std::vector<Route> read_routes(const Section& file);

// hidden_routes.cpp: for each route, an earlier one that takes all of its requests.
std::vector<std::optional<std::size_t>> find_hiding_routes(std::span<const Route> routes);

// read_upstream.cpp. A map with no `url` changes the inherited upstream; any other value replaces it.
std::shared_ptr<const Upstream> read_upstream(const Value& value, const Upstream* inherited);
// The top-level upstream, with --upstream in place of its URLs.
std::shared_ptr<const Upstream> read_default_upstream(const Value& value);
// Fills in cert_file and key_file. If every file can be read, it has them checked together.
void read_certificates(const Section& tls, UpstreamTls& files, bool rest_is_readable = true);
// Makes a Unix socket's path absolute.
Parsed<Address> locate(const Address& address, const Context& context);

// read_headers.cpp
std::vector<HeaderEdit> read_header_edits(const Value& value);
std::vector<Header> read_headers_to_send(const Value& value);
std::vector<Header> read_headers_to_match(const Value& value);
std::optional<std::string> read_header_name(const Value& value);

// read_retry.cpp
void read_retry_config(const Value& value, RetrySettings& settings);

// read_backoff.cpp: every key of retry_config that shapes a wait.
void read_waits(const Section& retry, RetrySettings& settings);

// read_matchers.cpp
std::vector<Matcher> read_matchers(const Value& value);

// read_on_failure.cpp
std::optional<OnFailure> read_on_failure(const Value& value);

// read_protections.cpp
void read_circuit_breaker(const Value& value, BreakerSettings& breaker);
void read_throttle(const Value& value, std::optional<ThrottleSettings>& throttle);
void read_hedge(const Value& value, std::optional<HedgeSettings>& hedge);

}  // namespace retry_proxy::config
