#pragma once

#include <span>

#include "config/read/types.hpp"

// What the files that declare keys offer one another. Each of them holds the tables for one part of the
// configuration, with the rules that those tables name.
namespace retry_proxy::config {

// server.cpp: the top level of the file. Its table reads and shows everything but the routes.
const Table<Config>& file_keys();

// routes.cpp
extern const Table<Route> route_keys;
// The entries of `routes`, and then the default route if there is one.
std::vector<Route> read_routes(const Section& file, Route& top);

// hidden_routes.cpp. Warns, at its place, of each route whose requests an earlier route takes.
void warn_of_hidden_routes(const std::vector<Route>& routes, const std::vector<Value>& places);

// foreign_syntax.cpp. Warns of other proxies' variables, and of nginx's semicolon, anywhere in the file.
void warn_of_foreign_syntax(const Value& file);

// upstream.cpp. A map with no `url` changes the inherited upstream; any other value replaces it.
Type<std::shared_ptr<const Upstream>> upstream_type();
// The top-level upstream, with --upstream in place of its URLs. Null if there is neither.
std::shared_ptr<const Upstream> read_default_upstream(const Value& value);
// The `tls` block of an upstream, the fleet or the collector.
Type<UpstreamTls> client_tls_type();
// Checks that the certificate files of a `tls` block fit together, unless one of them cannot be read.
void check_certificates(const Section& tls, const UpstreamTls& files);
// Makes the path of a Unix socket absolute, which can make it too long.
Parsed<Address> locate(const Address& address, const Context& context);

// retry.cpp. The block retry_config fills two members of a route: `retry` and `on_failure`.
Type<Route> retry_config_type();
// Warns of a fail_over_after in this retry_config, if none of the routes that it is for has an on_failure.
void warn_of_idle_fail_over(const Value& retry_config, std::span<const Route> routes);

// matchers.cpp: one item of retry_on, retry_unless or fail_over_on.
Type<Matcher> matcher_type();

// log.cpp
Type<Log> log_type();
Type<std::optional<std::string>> request_id_type();

// fault.cpp
Type<std::optional<Injection>> fault_type();

// stream.cpp
Type<std::optional<StreamSettings>> stream_type();

// on_failure.cpp
Type<OnFailure> on_failure_type();

// replicas.cpp: the keys of an upstream that share out its load and bound it.
Type<Balance> balance_type();
Type<std::optional<EjectSettings>> eject_type();
Type<std::optional<HealthCheck>> health_check_type();
Type<std::optional<ConcurrencySettings>> concurrency_type();

// egress.cpp
Type<EgressRule> egress_rule_type();
// Gives each endpoint its proxy. `key` is the upstream's own `proxy`, which is absent if it is inherited.
void assign_proxies(const Value& key, Upstream& upstream);
// Warns of upstreams that go direct only because they do not inherit `proxy`.
void warn_of_bypassed_proxy(const Section& file, const Config& config);

// tracing.cpp
Type<std::optional<Tracing>> tracing_type();

// quotas.cpp
Type<std::optional<RateLimitSettings>> rate_limit_type();
Type<std::optional<Fleet>> fleet_type();
// Warns of routes that share a quota but disagree on its settings, and of a fleet with nothing to share.
void warn_of_quotas(const Section& file, const Config& config);

}  // namespace retry_proxy::config
