#include "config/read/keys.hpp"

#include <stdexcept>
#include <string>

namespace retry_proxy::config {
namespace {

// clang-format off
const std::vector<Block> blocks = {
  {"file", "at the top level", {
    {"listen", "addresses", "Where clients connect: one address or a list. Default 127.0.0.1:8080."},
    {"admin", "address_or_off", "Where probes, metrics and the status page are served. Default off."},
    {"workers", "count_or_auto", "Threads that serve requests. Default auto: one for each usable core."},
    {"tls", "any_server_tls", "Serves TLS to clients."},
    {"upstream", "any_upstream", "Serves what no route matches, and is inherited by routes."},
    {"retry_config", "retry_config", "The retry policy. Routes inherit it key by key."},
    {"retry_defaults", "retry_config", "Another name for retry_config."},
    {"timeouts", "timeouts", "Time limits towards the upstream. Routes inherit them key by key."},
    {"circuit_breaker", "any_circuit_breaker", "Keeps requests off a failing upstream. Default off."},
    {"routes", "routes", "The first route that matches a request takes it."},
    {"log", "log", "Diagnostics and the access log."},
    {"shutdown", "shutdown", "What happens after SIGTERM."},
    {"limits", "limits", "Bounds on what clients can make the proxy hold."}}},
  {"route", "in a route", {
    {"name", "text", "Unique; shown in logs and metrics. Default route-N, counted from 1."},
    {"match", "match", "What a request must have, all of it. Default: every request."},
    {"upstream", "any_upstream", "Where the requests go. Default: the top-level upstream."},
    {"strip_prefix", "boolean", "Removes match.prefix from the path sent upstream. Default false."},
    {"retry_config", "retry_config", "Changes to the top-level retry policy."},
    {"retry_defaults", "retry_config", "Another name for retry_config."},
    {"timeouts", "timeouts", "Changes to the top-level timeouts."},
    {"circuit_breaker", "any_circuit_breaker", "Changes to the top-level breaker; false turns it off."}}},
  {"match", "under a route's match", {
    {"prefix", "path", "Whole segments at the path's start: /api takes /api/x but not /apix."},
    {"path", "path", "The exact path, without the query."},
    {"regex", "text", "An RE2 expression searched in the path."},
    {"host", "text", "The request's host. \"*.example.com\" takes its subdomains."},
    {"methods", "texts", "One of these methods."},
    {"headers", "text_map", "Request headers and their exact values."}}},
  {"upstream", "under upstream", {
    {"url", "texts", "http://, https://, unix:/path or host:port. Several URLs take turns."},
    {"preserve_host", "boolean", "Sends the client's Host instead of the upstream's. Default false."},
    {"headers", "text_map", "Request headers to set; null removes one. Values are never printed."},
    {"forwarded_headers", "boolean", "Adds X-Forwarded-For, -Proto and -Host. Default true."},
    {"forward_credentials", "boolean", "After on_failure, gets the client's credentials too. Default false."},
    {"http2", "http2", "auto (default): by ALPN. true: also without TLS. false: never."},
    {"idle_timeout", "duration", "How long an unused connection is kept. Default 4s."},
    {"max_connections", "count_or_off", "Most connections to this upstream. Default off."},
    {"tls", "upstream_tls", "Certificates for https URLs."}}},
  {"upstream_tls", "under upstream.tls", {
    {"ca_file", "text", "PEM file of the authorities to trust. Default: the system's."},
    {"cert_file", "text", "PEM file of the client certificate."},
    {"key_file", "text", "PEM file of the client certificate's key."},
    {"server_name", "text", "The name sent in SNI and verified. Default: the URL's host."},
    {"verify", "boolean", "Checks the upstream's certificate. Default true."}}},
  {"server_tls", "under tls", {
    {"cert_file", "text", "PEM file of the certificate and its chain."},
    {"key_file", "text", "PEM file of the certificate's key."}}},
  {"retry_config", "under retry_config", {
    {"attempts", "whole_number", "Tries in all, the first included. Default 3."},
    {"max_attempts", "whole_number", "Another name for attempts."},
    {"backoff", "any_backoff", "How waits grow. Default exponential."},
    {"initial_delay", "duration", "The first wait. Default 1s."},
    {"initial_delay_ms", "number", "initial_delay in milliseconds."},
    {"max_delay", "duration", "No wait is longer, whatever its source. Default 30s."},
    {"max_delay_ms", "number", "max_delay in milliseconds."},
    {"jitter", "jitter", "Draws each wait at random. Default false."},
    {"jitter_factor", "fraction", "Width of the range for jitter: true, from 0 to 1. Default 0.3."},
    {"retry_on", "matchers", "Failures to retry. Default: network, timeout, server_error, rate_limit."},
    {"retry_unless", "matchers", "Failures never to retry; wins over retry_on."},
    {"retry_budget", "duration_or_off", "Most time a request spends waiting, summed. Default off."},
    {"retry_budget_ms", "number", "retry_budget in milliseconds."},
    {"retry_after", "any_retry_after", "Waits as long as the server asks. Default true."},
    {"on_failure", "any_on_failure", "What the client gets when the attempts are over. Default stop."},
    {"idempotent", "boolean", "Any request here may be sent twice, a POST too. Default false."},
    {"idempotency_headers", "texts", "Headers that hold an idempotency key, or off. Default Idempotency-Key."},
    {"throttle", "any_throttle", "Holds retries and hedges to a share of requests. Default off."},
    {"hedge", "any_hedge", "Races another try against a slow one. Default off."},
    {"resume", "boolean", "Finishes a broken download with Range requests. Default false."}}},
  {"backoff", "under retry_config.backoff", {
    {"type", "strategy", "The curve."},
    {"increment", "duration", "linear: added to each wait. Default initial_delay."},
    {"base", "base", "exponential: multiplies each wait; at least 1. Default 2."},
    {"multiplier", "base", "Another name for base."},
    {"delays", "durations", "custom: the waits in order; after them, max_delay."},
    {"initial_delay", "duration", "The same as retry_config.initial_delay."},
    {"initial", "duration", "Another name for initial_delay."},
    {"delay", "duration", "Another name for initial_delay."},
    {"max_delay", "duration", "The same as retry_config.max_delay."}}},
  {"retry_after", "under retry_config.retry_after", {
    {"spread", "number", "A wait may be longer than the hint by this share of it. Default 0.2."},
    {"over_max", "over_max", "For a hint over max_delay: cap (default) or give_up."},
    {"headers", "texts", "More response headers to read a hint from."}}},
  {"matcher", "in an item of retry_on", {
    {"kind", "failure_kind", "One of the four kinds of failure."},
    {"status", "statuses", "Statuses such as 409, 520-524 or 5xx."},
    {"pattern", "text", "An RE2 expression searched in the status line and body, or in the error."},
    {"header", "text_map", "Response headers, each with an RE2 expression searched in its value."},
    {"grpc", "texts", "gRPC statuses, by name or number."}}},
  {"fallback", "under retry_config.on_failure.fallback", {
    {"upstream", "any_upstream", "Another upstream, tried once."},
    {"response", "response", "A fixed response."},
    {"command", "text", "A shell command whose output is the body. Needs --allow-commands."}}},
  {"response", "under retry_config.on_failure.fallback.response", {
    {"status", "status", "Default 200."},
    {"headers", "text_map", "Response headers."},
    {"body", "text", "The body. Default empty."},
    {"file", "text", "A file of up to 8 MiB that holds the body."}}},
  {"throttle", "under retry_config.throttle", {
    {"ratio", "number", "Retries and hedges allowed for each request. Default 0.2."},
    {"min_per_second", "number", "Retries allowed whatever the traffic. Default 10."},
    {"window", "duration", "How long a request counts. Default 10s."}}},
  {"hedge", "under retry_config.hedge", {
    {"after", "duration", "How long a try may go unanswered before another starts. Default 50ms."},
    {"max", "count", "Most extra tries. Default 1."}}},
  {"circuit_breaker", "under circuit_breaker", {
    {"failure_threshold", "count", "Failed attempts in a row that open the circuit. Default 5."},
    {"success_threshold", "count", "Successes that close it again. Default 3."},
    {"timeout", "duration", "How long it stays open before a probe. Default 30s; with hold, 250ms."},
    {"recovery_timeout", "duration", "Another name for timeout."},
    {"half_open_requests", "count", "Probes at a time. Default 3; with hold, 1."},
    {"when_open", "when_open", "reject (default): 503 at once. hold: requests wait in the proxy."},
    {"max_hold", "duration", "Longest a request is held. Default 30s."},
    {"max_held", "count", "Most requests held at a time. Default 10000."}}},
  {"timeouts", "under timeouts", {
    {"connect", "duration_or_off", "Name lookup, connect and TLS handshake. Default 2s."},
    {"attempt", "duration_or_off", "From the request being sent to the response's head. Default 5m."},
    {"idle", "duration_or_off", "Silence inside a body or tunnel. Default 5m."},
    {"total", "duration_or_off", "All attempts and waits, up to the response's head. Default off."}}},
  {"log", "under log", {
    {"level", "log_level", "The least severe diagnostics shown. Default info."},
    {"format", "log_format", "text (default) or json."},
    {"access", "access_log", "all, failures (default: retried or failed requests) or off."}}},
  {"shutdown", "under shutdown", {
    {"delay", "duration", "How long new requests are still served. Default 0s."},
    {"timeout", "duration", "How long requests in flight then have to finish. Default 25s."}}},
  {"limits", "under limits", {
    {"header_size", "size", "Largest head of a request or response. Default 64KiB."},
    {"header_timeout", "duration_or_off", "Time a client has to send a request's head. Default 10s."},
    {"client_idle", "duration_or_off", "How long an unused client connection is kept. Default 5m."},
    {"connections", "count_or_auto", "Most client connections. Default auto: by the descriptor limit."},
    {"replay_body", "size", "Largest request body kept for a retry. Default 64MiB."},
    {"replay_memory", "size", "Memory for all kept bodies. Default 64MiB."},
    {"replay_disk", "size", "Temporary files for all kept bodies. Default 1GiB."}}},
  {"secs_and_nanos", "in a duration", {
    {"secs", "whole_number", "Whole seconds."},
    {"nanos", "whole_number", "Nanoseconds on top of them."}}},
};
// clang-format on

}  // namespace

std::span<const Block> all_blocks() { return blocks; }

const Block& block_named(std::string_view name) {
  for (const Block& block : blocks) {
    if (block.name == name) return block;
  }
  throw std::out_of_range("no block of keys is named " + std::string(name));
}

}  // namespace retry_proxy::config
