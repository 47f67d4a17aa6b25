#include "config/emit/describe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "config/emit/json_text.hpp"
#include "config/read/choices.hpp"
#include "policies/grpc_status.hpp"

namespace retry_proxy::config {
namespace {

namespace json = boost::json;

constexpr std::string_view hidden = "(hidden)";

json::value text(std::string_view view) { return json::string(view.data(), view.size()); }

// A word, or the boolean that it spells.
template <class Meaning, std::size_t size>
json::value word(const Meaning& meaning, const Choices<Meaning, size>& choices) {
  const auto name = name_of(meaning, choices);
  return name == "true" || name == "false" ? json::value(name == "true") : text(name);
}

json::value duration(Timeout timeout) { return text(timeout ? format_duration(*timeout) : "off"); }

json::value count_or(std::string_view otherwise, std::optional<std::size_t> count) {
  return count ? json::value(*count) : text(otherwise);
}

template <class Items, class Describe>
json::array list(const Items& items, Describe describe_item) {
  json::array array;
  for (const auto& item : items) array.push_back(describe_item(item));
  return array;
}

void add_if_set(json::object& object, const char* key, const std::string& value) {
  if (!value.empty()) object[key] = value;
}

json::object hidden_values(const std::vector<Header>& headers) {
  json::object object;
  for (const Header& header : headers) object[header.name] = text(hidden);
  return object;
}

json::object describe_upstream(const Upstream& upstream) {
  json::object headers;
  for (const HeaderEdit& edit : upstream.headers)
    headers[edit.name] = edit.value ? text(hidden) : json::value();
  json::object object{
      {"url", list(upstream.endpoints, [](const Endpoint& endpoint) { return text(endpoint.url); })},
      {"preserve_host", upstream.preserve_host},
      {"headers", headers},
      {"forwarded_headers", upstream.forwarded_headers},
      {"forward_credentials", upstream.forward_credentials},
      {"http2", word(upstream.http2, http2_modes)},
      {"idle_timeout", duration(upstream.idle_timeout)},
      {"max_connections", count_or("off", upstream.max_connections)}};
  if (std::ranges::none_of(upstream.endpoints, &Endpoint::tls)) return object;
  json::object& tls = object["tls"].emplace_object();
  add_if_set(tls, "ca_file", upstream.tls.ca_file);
  add_if_set(tls, "cert_file", upstream.tls.cert_file);
  add_if_set(tls, "key_file", upstream.tls.key_file);
  add_if_set(tls, "server_name", upstream.tls.server_name);
  tls["verify"] = upstream.tls.verify;
  return object;
}

json::object describe_match(const Match& match) {
  json::object object;
  add_if_set(object, "prefix", match.prefix);
  add_if_set(object, "path", match.path);
  if (match.regex) object["regex"] = match.regex->source();
  add_if_set(object, "host", match.host);
  if (!match.methods.empty()) object["methods"] = list(match.methods, text);
  if (!match.headers.empty()) object["headers"] = hidden_values(match.headers);
  return object;
}

json::value describe_statuses(StatusRange range) {
  return range.first == range.last ? json::value(range.first)
                                   : text(fmt::format("{}-{}", range.first, range.last));
}

json::value describe_matcher(const Matcher& matcher) {
  json::object object;
  if (matcher.kind) object["kind"] = word(*matcher.kind, failure_kinds);
  if (!matcher.statuses.empty()) object["status"] = list(matcher.statuses, describe_statuses);
  if (matcher.pattern) object["pattern"] = matcher.pattern->source();
  json::object headers;
  for (const HeaderPattern& header : matcher.headers) headers[header.name] = header.pattern.source();
  if (!headers.empty()) object["header"] = headers;
  if (!matcher.grpc_statuses.empty()) {
    object["grpc"] = list(matcher.grpc_statuses, [](int status) { return text(grpc_status_name(status)); });
  }
  if (matcher.kind && object.size() == 1) return object["kind"];
  return object;
}

json::object describe_curve(const Backoff& backoff) {
  json::object object{{"type", word(Strategy{backoff.curve}, strategies)}};
  if (backoff.curve == Curve::linear)
    object["increment"] = duration(backoff.increment.value_or(backoff.initial_delay));
  if (backoff.curve == Curve::exponential) object["base"] = backoff.base;
  if (backoff.curve == Curve::custom) object["delays"] = list(backoff.delays, duration);
  return object;
}

json::value describe_hints(const HintPolicy& hints) {
  if (!hints.enabled) return false;
  return json::object{{"spread", hints.spread},
                      {"over_max", word(hints.give_up_over_max, gives_up_over_max)},
                      {"headers", list(hints.headers, text)}};
}

json::value describe_on_failure(const OnFailure& on_failure) {
  json::object fallback;
  if (const auto* other = std::get_if<FallbackUpstream>(&on_failure)) {
    fallback["upstream"] = describe_upstream(*other->upstream);
  } else if (const auto* response = std::get_if<FallbackResponse>(&on_failure)) {
    fallback["response"] = json::object{{"status", response->status},
                                        {"headers", hidden_values(response->headers)},
                                        {"body", fmt::format("({} bytes)", response->body->size())}};
  } else if (const auto* command = std::get_if<FallbackCommand>(&on_failure)) {
    fallback["command"] = command->command;
  } else {
    return std::holds_alternative<StopOnFailure>(on_failure) ? "stop" : "continue";
  }
  return json::object{{"fallback", fallback}};
}

json::value describe_throttle(const std::optional<ThrottleSettings>& throttle) {
  if (!throttle) return false;
  return json::object{{"ratio", throttle->ratio},
                      {"min_per_second", throttle->min_per_second},
                      {"window", duration(throttle->window)}};
}

json::value describe_hedge(const std::optional<HedgeSettings>& hedge) {
  if (!hedge) return false;
  return json::object{{"after", duration(hedge->after)}, {"max", hedge->max}};
}

json::object describe_retry(const RetryPolicy& policy, const OnFailure& on_failure) {
  return {{"attempts", policy.attempts},
          {"backoff", describe_curve(policy.backoff)},
          {"initial_delay", duration(policy.backoff.initial_delay)},
          {"max_delay", duration(policy.backoff.max_delay)},
          {"jitter", word(policy.backoff.jitter, jitters)},
          {"jitter_factor", policy.backoff.jitter_factor},
          {"retry_on", list(policy.retry_on, describe_matcher)},
          {"retry_unless", list(policy.retry_unless, describe_matcher)},
          {"retry_budget", duration(policy.retry_budget)},
          {"retry_after", describe_hints(policy.retry_after)},
          {"on_failure", describe_on_failure(on_failure)},
          {"idempotent", policy.idempotent},
          {"idempotency_headers", list(policy.idempotency_headers, text)},
          {"throttle", describe_throttle(policy.throttle)},
          {"hedge", describe_hedge(policy.hedge)},
          {"resume", policy.resume}};
}

json::value describe_breaker(const std::optional<CircuitSettings>& breaker) {
  if (!breaker) return false;
  return json::object{{"failure_threshold", breaker->failure_threshold},
                      {"success_threshold", breaker->success_threshold},
                      {"timeout", duration(breaker->timeout)},
                      {"half_open_requests", breaker->half_open_requests},
                      {"when_open", word(breaker->hold, holds_when_open)},
                      {"max_hold", duration(breaker->max_hold)},
                      {"max_held", breaker->max_held}};
}

json::object describe_limits(const Limits& limits) {
  return {
      {"header_size", format_size(limits.header_size)}, {"header_timeout", duration(limits.header_timeout)},
      {"client_idle", duration(limits.client_idle)},    {"connections", count_or("auto", limits.connections)},
      {"replay_body", format_size(limits.replay_body)}, {"replay_memory", format_size(limits.replay_memory)},
      {"replay_disk", format_size(limits.replay_disk)}};
}

}  // namespace

json::object describe(const Route& route) {
  const Timeouts& timeouts = route.timeouts;
  return {{"name", route.name},
          {"match", describe_match(route.match)},
          {"upstream", route.upstream ? json::value(describe_upstream(*route.upstream)) : json::value()},
          {"strip_prefix", route.strip_prefix},
          {"retry_config", describe_retry(route.retry, route.on_failure)},
          {"timeouts", json::object{{"connect", duration(timeouts.connect)},
                                    {"attempt", duration(timeouts.attempt)},
                                    {"idle", duration(timeouts.idle)},
                                    {"total", duration(timeouts.total)}}},
          {"circuit_breaker", describe_breaker(route.circuit_breaker)}};
}

json::object describe(const Config& config) {
  json::value tls;
  if (config.tls)
    tls = json::object{{"cert_file", config.tls->cert_file}, {"key_file", config.tls->key_file}};
  return {{"listen", list(config.listen, [](const Address& address) { return text(to_string(address)); })},
          {"admin", config.admin ? to_string(*config.admin) : "off"},
          {"workers", count_or("auto", config.workers)},
          {"tls", tls},
          {"log", json::object{{"level", word(config.log.level, log_levels)},
                               {"format", word(config.log.format, log_formats)},
                               {"access", word(config.log.access, access_logs)}}},
          {"shutdown", json::object{{"delay", duration(config.shutdown.delay)},
                                    {"timeout", duration(config.shutdown.timeout)}}},
          {"limits", describe_limits(config.limits)},
          {"routes", list(config.routes, [](const Route& route) { return describe(route); })}};
}

std::string describe_as_text(const Config& config) { return indented(describe(config)); }

}  // namespace retry_proxy::config
