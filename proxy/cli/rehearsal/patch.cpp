#include "proxy/cli/rehearsal/patch.hpp"

#include <fmt/core.h>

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

// What each block has when the route switches it on and says nothing else.
json::object description_of_defaults(const config::Config& config, const config::Route& route,
                                     const Contender& policy) {
  const Contender all_on{
      .retry = {.throttle = policy.inherited_throttle.value_or(ThrottleSettings{}), .hedge = HedgeSettings{}},
      .circuit_breaker = policy.inherited_circuit.value_or(CircuitSettings{}),
      .concurrency = ConcurrencySettings{},
      .rate_limit = RateLimitSettings{}};
  json::object description = config::describe(with_policy({}, all_on));
  if (!may_inherit_upstream(config, route)) return description;
  // A route that repeats the top level's URL inherits nothing, and looks the same once it is loaded. So a key
  // that the top level sets is not relied on.
  json::object top = config::describe(config.top_level);
  for (auto& [name, block] : description["upstream"].as_object()) {
    const json::value* inherited = top["upstream"].as_object().if_contains(name);
    if (!block.is_object() || inherited == nullptr || !inherited->is_object()) continue;
    for (const auto& [key, value] : inherited->get_object()) {
      if (block.get_object()[key] != value) block.get_object().erase(key);
    }
  }
  return description;
}

// The keys of a circuit that nobody wrote follow when_open by themselves.
void follow_hold(const config::Route& route, std::optional<CircuitSettings>& circuit) {
  if (!circuit) return;
  if (route.implies_breaker_timeout) circuit->timeout = holding_circuit_defaults.timeout;
  if (route.implies_half_open_requests)
    circuit->half_open_requests = holding_circuit_defaults.half_open_requests;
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

void add_raise(std::string& raises, std::string_view key, Timeout before, Timeout after) {
  if (!before || !after || *after <= *before) return;
  raises += fmt::format("{}{} from {} to {}", raises.empty() ? "" : " and ", key, format_duration(*before),
                        format_duration(*after));
}

}  // namespace

std::string patch_of(const config::Config& config, const config::Route& route, const Contender& before,
                     const Contender& after) {
  Contender base = before;
  if (after.circuit_breaker && after.circuit_breaker->hold) {
    if (!base.inherited_circuit) base.inherited_circuit.emplace();
    follow_hold(route, base.circuit_breaker);
    follow_hold(route, base.inherited_circuit);
  }
  const json::value changed =
      difference("", config::describe(with_policy(route, base)), config::describe(with_policy(route, after)),
                 description_of_defaults(config, route, base));
  std::string yaml;
  if (!changed.is_object()) return yaml;
  for (const auto& [key, block] : changed.get_object()) {
    yaml.append(key).append(block.is_object() ? ":\n" : ": true\n");
    if (!block.is_object()) continue;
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

std::string costs_of(const Contender& before, const Contender& after) {
  std::string raises;
  add_raise(raises, "timeouts.total", before.total_timeout, after.total_timeout);
  add_raise(raises, "timeouts.attempt", before.attempt_timeout, after.attempt_timeout);
  add_raise(raises, "retry_budget", before.retry.retry_budget, after.retry.retry_budget);
  // No remedy takes a block away, so `after` has each that `before` has.
  if (before.circuit_breaker && before.circuit_breaker->hold)
    add_raise(raises, "max_hold", before.circuit_breaker->max_hold, after.circuit_breaker->max_hold);
  if (before.concurrency)
    add_raise(raises, "concurrency.max_wait", before.concurrency->max_wait, after.concurrency->max_wait);
  if (before.rate_limit)
    add_raise(raises, "rate_limit.max_wait", before.rate_limit->max_wait, after.rate_limit->max_wait);
  std::string text;
  if (!raises.empty()) {
    text =
        "It raises " + raises +
        ", so a client may wait that long to hear of a failure, and keeps a connection meanwhile. If the old "
        "value is your clients' deadline, keep it: a request whose client has left is not saved.";
  }
  if (!before.circuit_breaker && before.inherited_circuit && after.circuit_breaker) {
    text += text.empty() ? "" : " ";
    text += "It undoes the route's circuit_breaker: false, which may be there for a reason.";
  }
  return text;
}

}  // namespace retry_proxy::cli
