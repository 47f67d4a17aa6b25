#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "config/read/readers.hpp"

namespace retry_proxy::config {
namespace {

// Any of `linear`, `{type: linear, ...}` and `{linear: {...}}`, taken apart.
struct WrittenBackoff {
  Value name;
  Section parameters;
};

// A misspelt curve too, so that the message offers the right one.
bool names_a_curve(std::string_view key) {
  return meaning_of(key, strategies) || !suggest(key, names_of(strategies)).empty();
}

WrittenBackoff take_apart(const Value& value) {
  if (!value.is_map()) return {value, settings_of_switch(value, "backoff")};
  if (const auto entry = value.sole_entry(); entry && names_a_curve(entry->key.node()->text)) {
    const Section parameters(entry->value, "backoff");
    if (parameters["type"]) parameters["type"].error("the curve is already named; remove this key");
    return {entry->key, parameters};
  }
  const Section parameters(value, "backoff");
  return {parameters["type"], parameters};
}

// A parameter of another curve would be ignored.
Value parameter_of(Curve owner, const Value& value, const Backoff& backoff) {
  if (value && backoff.curve != owner) {
    value.error(fmt::format("applies only to {} backoff, and this one is {}",
                            name_of(Strategy{owner}, strategies),
                            name_of(Strategy{backoff.curve}, strategies)));
  }
  return value;
}

void read_curve(const WrittenBackoff& written, const std::optional<Strategy>& strategy, Backoff& backoff) {
  if (written.name && !strategy) return;
  if (strategy) {
    backoff.curve = strategy->curve;
    backoff.increment.reset();
    backoff.base = Backoff{}.base;
    backoff.delays.clear();
  }
  const Section& parameters = written.parameters;
  assign(backoff.increment, parameter_of(Curve::linear, parameters["increment"], backoff).duration());
  Agreed<double> base;
  for (const Value& value : {parameters["base"], parameters["multiplier"]}) {
    base.add(value, parameter_of(Curve::exponential, value, backoff).number(1, HUGE_VAL));
  }
  assign(backoff.base, base.setting());

  if (const Value delays = parameter_of(Curve::custom, parameters["delays"], backoff)) {
    backoff.delays.clear();
    for (const Value& delay : delays.items()) backoff.delays.push_back(delay.duration().value_or(Duration{}));
  } else if (strategy && strategy->curve == Curve::custom) {
    written.name.error("custom backoff needs its delays, as in {custom: {delays: [1s, 5s]}}");
  }
}

void read_delays(const Section& retry, const Section& parameters, Backoff& backoff) {
  Agreed<Duration> initial;
  for (const Value& value :
       {retry["initial_delay"], parameters["initial_delay"], parameters["initial"], parameters["delay"]}) {
    initial.add(value, value.duration());
  }
  initial.add(retry["initial_delay_ms"], retry["initial_delay_ms"].milliseconds());
  assign(backoff.initial_delay, initial.setting());

  Agreed<Duration> longest;
  for (const Value& value : {retry["max_delay"], parameters["max_delay"]})
    longest.add(value, value.duration());
  longest.add(retry["max_delay_ms"], retry["max_delay_ms"].milliseconds());
  assign(backoff.max_delay, longest.setting());

  const auto& place = initial.place() ? initial.place() : longest.place();
  if (place && backoff.curve != Curve::custom && backoff.initial_delay > backoff.max_delay) {
    place->warn(fmt::format("initial_delay ({0}) is above max_delay ({1}), so no wait is longer than {1}",
                            format_duration(backoff.initial_delay), format_duration(backoff.max_delay)));
  }
}

void read_jitter(const Section& retry, const Value& name, const std::optional<Strategy>& strategy,
                 RetrySettings& settings) {
  Backoff& backoff = settings.policy.backoff;
  if (strategy && std::exchange(settings.jitter_is_implied, false)) backoff.jitter = Jitter::none;
  Agreed<Jitter> jitter;
  if (strategy) jitter.add(name, strategy->jitter);
  jitter.add(retry["jitter"], retry["jitter"].choice(jitters));
  assign(backoff.jitter, jitter.setting());
  if (jitter.setting()) settings.jitter_is_implied = !retry["jitter"];

  const auto factor = retry["jitter_factor"].number(0, 1);
  assign(backoff.jitter_factor, factor);
  if (factor && backoff.jitter != Jitter::proportional)
    retry["jitter_factor"].warn("has no effect without jitter: true");
  if (name && backoff.jitter == Jitter::decorrelated &&
      (backoff.curve != Curve::exponential || backoff.base != Backoff{}.base)) {
    name.warn("has no effect: decorrelated jitter follows no curve");
  }
}

void read_retry_after(const Value& value, const Value& name, const std::optional<Strategy>& strategy,
                      RetrySettings& settings) {
  HintPolicy& hints = settings.policy.retry_after;
  if (strategy && std::exchange(settings.spread_is_implied, false)) hints.spread = HintPolicy{}.spread;
  const Section section = settings_of_switch(value, "retry_after");
  Agreed<bool> enabled;
  Agreed<double> spread;
  if (strategy && strategy->exact_hints) {
    enabled.add(name, true);
    spread.add(name, 0.0);
  }
  enabled.add(value, read_switch(value));
  spread.add(section["spread"], section["spread"].number(0, 100));
  assign(hints.enabled, enabled.setting());
  assign(hints.spread, spread.setting());
  if (spread.setting()) settings.spread_is_implied = !section["spread"];

  assign(hints.give_up_over_max, section["over_max"].choice(gives_up_over_max));
  if (section["headers"]) hints.headers.clear();
  for (const Value& header : section["headers"].items())
    hints.headers.push_back(read_header_name(header).value_or(""));
}

}  // namespace

void read_waits(const Section& retry, RetrySettings& settings) {
  const WrittenBackoff written = take_apart(retry["backoff"]);
  const auto strategy = written.name.choice(strategies);
  read_curve(written, strategy, settings.policy.backoff);
  read_delays(retry, written.parameters, settings.policy.backoff);
  read_jitter(retry, written.name, strategy, settings);
  read_retry_after(retry["retry_after"], written.name, strategy, settings);
}

}  // namespace retry_proxy::config
