#include "proxy/cli/rehearsal/patch.hpp"

#include <boost/json/value.hpp>

#include "config/emit/emit.hpp"

// The YAML is the difference between two descriptions of the route, so it has the file's own keys and
// spellings.
namespace retry_proxy::cli {
namespace {

namespace json = boost::json;
using simulation::Contender;

std::string flow_of(const json::value& value) {
  std::string text;
  if (const json::object* object = value.if_object()) {
    for (const auto& member : *object) {
      text +=
          (text.empty() ? "" : ", ") + flow_of(json::value(member.key())) + ": " + flow_of(member.value());
    }
    return "{" + text + "}";
  }
  if (const json::array* array = value.if_array()) {
    for (const json::value& item : *array) text += (text.empty() ? "" : ", ") + flow_of(item);
    return "[" + text + "]";
  }
  if (!value.is_string()) return config::compact(value);
  const std::string_view word = value.get_string();
  if (!word.empty() && word != "null" &&
      word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_./") == std::string_view::npos)
    return std::string(word);
  // The user's pattern was expanded once, and must not be again.
  for (const char c : config::compact(value))
    text += c == '{' && text.ends_with('$') ? "${" : std::string(1, c);
  return text;
}

// What a block has when it is switched on and nothing else is said.
json::object description_of_defaults() {
  Contender all_on{.retry = {.throttle = ThrottleSettings{}, .hedge = HedgeSettings{}},
                   .circuit_breaker = holding_circuit_defaults,
                   .concurrency = ConcurrencySettings{},
                   .rate_limit = RateLimitSettings{}};
  json::object description = config::describe(with_policy({}, all_on));
  description["circuit_breaker"].as_object().erase("when_open");
  return description;
}

json::value difference(std::string_view name, const json::value& before, const json::value& after,
                       const json::value& defaults) {
  if (!after.is_object()) return after;
  const json::object& base = (before.is_object() ? before : defaults).as_object();
  // These may be written as their first key alone, which a map without it would replace.
  const bool has_short_form = name == "concurrency" || name == "rate_limit";
  json::object changed;
  for (const auto& [key, value] : after.get_object()) {
    const json::value* old = base.if_contains(key);
    const json::value* usual = defaults.as_object().if_contains(key);
    // No remedy changes the curve, though a linear one is described by its initial_delay.
    if (key == "backoff") continue;
    if (old == nullptr || *old != value || (has_short_form && changed.empty()))
      changed[key] = difference(key, old != nullptr ? *old : json::value(), value,
                                usual != nullptr && usual->is_object() ? *usual : json::object());
  }
  if (has_short_form && changed.size() == 1 && !before.is_object()) return changed.begin()->value();
  return changed.empty() ? json::value(true) : json::value(std::move(changed));
}

// A route that switches a block on again inherits the top level's keys rather than the defaults. The top
// level shows only in the routes, so the defaults are not relied on for a block that any route has.
void doubt_defaults(const config::Config& config, json::object& defaults) {
  for (const config::Route& route : config.routes) {
    if (route.circuit_breaker) defaults["circuit_breaker"].emplace_object();
    if (route.retry.throttle) defaults["retry_config"].as_object()["throttle"].emplace_object();
    if (!route.upstream) continue;
    json::object& upstream = defaults["upstream"].as_object();
    if (route.upstream->concurrency) upstream["concurrency"].emplace_object();
    if (route.upstream->rate_limit) upstream["rate_limit"].emplace_object();
    if (route.upstream->balancing.eject) upstream["eject"].emplace_object();
  }
}

}  // namespace

std::string patch_of(const config::Config& config, const config::Route& route, const Contender& before,
                     const Contender& after) {
  json::object defaults = description_of_defaults();
  doubt_defaults(config, defaults);
  const json::value changed = difference("", config::describe(with_policy(route, before)),
                                         config::describe(with_policy(route, after)), defaults);
  std::string yaml;
  if (!changed.is_object()) return yaml;
  for (const auto& [key, block] : changed.get_object()) {
    yaml.append(key).append(":\n");
    // An upstream does not load without one.
    if (key == "upstream" && !route.upstream) yaml += "  url: http://your-service\n";
    for (const auto& [setting, value] : block.as_object()) {
      const bool is_workers = setting == "concurrency" && after.concurrency->limit &&
                              (!before.concurrency || before.concurrency->limit != after.concurrency->limit);
      yaml += "  " + std::string(setting) + ": " + flow_of(value) +
              (is_workers ? "  # as in overload; put in your service's own workers\n" : "\n");
    }
  }
  return yaml;
}

}  // namespace retry_proxy::cli
