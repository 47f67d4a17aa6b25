#include <set>

#include "config/emit/emit.hpp"
#include "config/load.hpp"
#include "config/scalars.hpp"
#include "config/yaml/text.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::config_fuzz {
namespace {

constexpr std::string_view secret = "the value of a variable";

config::Loaded load(std::string_view text) {
  const auto environment = [](const std::string& name) {
    return name == "SET" ? std::optional<std::string>(secret) : std::nullopt;
  };
  return config::load_text(text, "/etc/f.yaml", {.allow_commands = true, .environment = environment});
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

void check_upstream(const config::Upstream& upstream) {
  require(!upstream.endpoints.empty(), "an upstream has a URL");
  for (const auto& endpoint : upstream.endpoints) {
    require(fits_on_a_line(endpoint.authority + endpoint.base_path + endpoint.authorization),
            "a URL cannot add a header");
    require(endpoint.base_path.empty() || endpoint.base_path[0] == '/', "a base path starts with a slash");
  }
  for (const auto& edit : upstream.headers) {
    require(config::is_token(edit.name) && fits_on_a_line(edit.value.value_or("")),
            "a header is one valid line");
  }
}

void check_route(const config::Route& route) {
  const Backoff& backoff = route.retry.backoff;
  require(route.retry.attempts >= 1 && !route.retry.retry_on.empty(), "there is something to try");
  require(backoff.base >= 1 && backoff.jitter_factor >= 0 && backoff.jitter_factor <= 1,
          "factors are in range");
  for (const Duration delay : {backoff.initial_delay, backoff.max_delay}) {
    require(delay >= Duration{0} && delay <= longest_duration, "delays are in range");
  }
  for (const Matcher& item : route.retry.retry_on) {
    require(item.kind || item.pattern ||
                item.statuses.size() + item.headers.size() + item.grpc_statuses.size() > 0,
            "a matcher has a condition");
  }
  require(!route.match.prefix.ends_with('/'), "a prefix has no slash at its end");
  if (route.upstream) check_upstream(*route.upstream);
  if (const auto* other = std::get_if<config::FallbackUpstream>(&route.on_failure))
    check_upstream(*other->upstream);
}

void check_description(const std::string& description) {
  // A body is described by its size, and a literal "${" would be expanded.
  if (has(description, "\"response\"") || has(description, "${")) return;
  const auto again = load(description);
  require_same(again.config ? describe_as_text(*again.config) : again.diagnostics.at(0).text, description,
               "a description loads back to the same");
}

void check(std::string_view text) {
  // A finding must not depend on this machine's files.
  if (has(config::normalize_text(text), "file")) return;
  const config::Loaded loaded = load(text);
  bool has_error = false;
  for (const auto& diagnostic : loaded.diagnostics) {
    has_error |= diagnostic.is_error;
    require(diagnostic.text.starts_with("/etc/f.yaml:") && fits_on_a_line(diagnostic.text),
            "a message is one line that names the file");
    require(!diagnostic.is_error || has(text, secret) || has(diagnostic.text, " route name ") ||
                has(diagnostic.text, " used twice") || !has(diagnostic.text, secret),
            "an error repeats no variable's value, but for a name or address that clashes");
  }
  require(loaded.config.has_value() != has_error, "there is a configuration or an error");
  if (!loaded.config) return;

  require(!loaded.config->listen.empty() && !loaded.config->routes.empty(),
          "there is an address and a route");
  std::set<std::string> names;
  for (const auto& route : loaded.config->routes) {
    require(!route.name.empty() && names.insert(route.name).second, "names are unique");
    check_route(route);
  }
  check_description(describe_as_text(*loaded.config));
}

const Fuzzer fuzzer("config", check);

}  // namespace
}  // namespace retry_proxy::fuzz::config_fuzz
