#include "config/read/readers.hpp"

namespace retry_proxy::config {
namespace {

// Switches the settings on or off as the value says. Switching on keeps what is inherited.
template <class Settings>
bool apply_switch(const Value& value, std::optional<Settings>& settings) {
  if (const auto on = read_switch(value))
    settings = *on ? std::optional(settings.value_or(Settings{})) : std::nullopt;
  return value.is_map();
}

}  // namespace

std::optional<CircuitSettings> BreakerSettings::effective() const {
  if (!enabled) return std::nullopt;
  CircuitSettings result = settings;
  if (result.hold) {
    result.timeout = holding_circuit_defaults.timeout;
    result.half_open_requests = holding_circuit_defaults.half_open_requests;
  }
  assign(result.timeout, timeout);
  assign(result.half_open_requests, half_open_requests);
  return result;
}

void read_circuit_breaker(const Value& value, BreakerSettings& breaker) {
  assign(breaker.enabled, read_switch(value));
  if (!value.is_map()) return;
  const Section section(value, "circuit_breaker");
  CircuitSettings& settings = breaker.settings;
  assign(settings.failure_threshold, section["failure_threshold"].integer(1));
  assign(settings.success_threshold, section["success_threshold"].integer(1));
  assign(breaker.half_open_requests, section["half_open_requests"].integer(1));
  assign(settings.hold, section["when_open"].choice(holds_when_open));
  assign(settings.max_hold, section["max_hold"].positive_duration());
  assign(settings.max_held, section["max_held"].integer(1));
  Agreed<Duration> timeout;
  for (const Value& one : {section["timeout"], section["recovery_timeout"]})
    timeout.add(one, one.positive_duration());
  assign(breaker.timeout, timeout.setting());
  if (settings.hold) return;
  for (const Value& one : {section["max_hold"], section["max_held"]}) {
    if (one) one.warn("has no effect without when_open: hold");
  }
}

void read_throttle(const Value& value, std::optional<ThrottleSettings>& throttle) {
  if (!apply_switch(value, throttle)) return;
  const Section section(value, "throttle");
  assign(throttle->ratio, section["ratio"].number(0, 1'000));
  assign(throttle->min_per_second, section["min_per_second"].number(0, 1e9));
  assign(throttle->window, section["window"].positive_duration());
}

void read_hedge(const Value& value, std::optional<HedgeSettings>& hedge) {
  if (!apply_switch(value, hedge)) return;
  const Section section(value, "hedge");
  assign(hedge->after, section["after"].duration());
  assign(hedge->max, section["max"].integer(1, 100));
}

}  // namespace retry_proxy::config
