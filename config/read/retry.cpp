#include <fmt/core.h>

#include <utility>

#include "config/read/blocks.hpp"
#include "policies/credentials.hpp"

// The keys of retry_config. Those that shape a wait are read together, by read_waits, because the name of
// a backoff can imply a jitter and a retry_after, and the delays can be written in two blocks.
namespace retry_proxy::config {
namespace {

struct RetryConfig : RetryPolicy {
  OnFailure on_failure;
};

// A curve, or one of policybook's names for a curve with its jitter.
struct Strategy {
  Curve curve = Curve::exponential;
  std::optional<Jitter> jitter;
  bool exact_hints = false;

  bool operator==(const Strategy&) const = default;
};

constexpr auto strategies = std::to_array<Choice<Strategy>>({
    {"fixed", {Curve::fixed}},
    {"constant", {Curve::fixed}},
    {"linear", {Curve::linear}},
    {"exponential", {Curve::exponential}},
    {"fibonacci", {Curve::fibonacci}},
    {"custom", {Curve::custom}},
    {"full_jitter", {Curve::exponential, Jitter::full}},
    {"equal_jitter", {Curve::exponential, Jitter::equal}},
    {"decorrelated_jitter", {Curve::exponential, Jitter::decorrelated}},
    {"retry_after_aware", {Curve::exponential, Jitter::full, true}},
});

constexpr auto jitters = std::to_array<Choice<Jitter>>({
    {"false", Jitter::none},
    {"none", Jitter::none},
    {"true", Jitter::proportional},
    {"full", Jitter::full},
    {"equal", Jitter::equal},
    {"decorrelated", Jitter::decorrelated},
});

constexpr auto gives_up_over_max = std::to_array<Choice<bool>>({{"cap", false}, {"give_up", true}});

// The keys under backoff that apply to one curve only.
constexpr auto curve_parameters = std::to_array<Choice<Curve>>(
    {{"increment", Curve::linear}, {"base", Curve::exponential}, {"delays", Curve::custom}});

std::string_view curve_name(Curve curve) { return name_of(Strategy{curve}, strategies); }

// The same type, but an alias that ends in "_ms" takes a number of milliseconds.
template <class Setting>
Type<Setting> or_in_ms(Type<Setting> type) {
  type.read = [read = type.read](const Value& value) -> std::optional<Setting> {
    if (!value.path().ends_with("_ms")) return read(value);
    const auto number = value.number(0, HUGE_VAL);
    return number ? std::optional<Setting>(from_milliseconds(*number)) : std::nullopt;
  };
  return type;
}

using Names = std::vector<std::string>;
const Type<Names> header_names = type::list_of(type::header_name());
const Type<Curve> curve_type{.form = {.words = names_of(strategies)}, .show = type::as_text(curve_name)};

// clang-format off
const Table<Backoff> backoff_keys{"backoff", "under retry_config.backoff", {
  {"type", &Backoff::curve, curve_type, "The curve."},
  {"increment", &Backoff::increment, type::optional(type::duration),
   "linear: added to each wait. Without it, initial_delay is."},
  {"base, multiplier", &Backoff::base, type::number(1), "exponential: multiplies each wait; at least 1."},
  {"delays", &Backoff::delays, type::list_of(type::duration),
   "custom: the waits in order; after them, max_delay."},
  Key{"initial_delay, initial, delay", type::duration.form, "The same as retry_config.initial_delay."},
  Key{"max_delay", type::duration.form, "The same as retry_config.max_delay."}}};

const Table<HintPolicy> hint_keys{"retry_after", "under retry_config.retry_after", {
  {"spread", &HintPolicy::spread, type::number(0, 100),
   "A wait may be longer than the hint by this share of it."},
  {"over_max", &HintPolicy::give_up_over_max, type::choice(gives_up_over_max),
   "For a hint over max_delay: cap or give_up."},
  {"headers", &HintPolicy::headers, header_names, "More response headers to read a hint from."}}};

const Table<ThrottleSettings> throttle_keys{"throttle", "under retry_config.throttle", {
  {"ratio", &ThrottleSettings::ratio, type::number(0, 1'000), "Retries and hedges allowed for each request."},
  {"min_per_second", &ThrottleSettings::min_per_second, type::number(0, 1e9),
   "Retries allowed whatever the traffic."},
  {"window", &ThrottleSettings::window, type::positive_duration, "How long a request counts."}}};

const Table<HedgeSettings> hedge_keys{"hedge", "under retry_config.hedge", {
  {"after", &HedgeSettings::after, type::duration, "How long a try may go unanswered before another starts."},
  {"max", &HedgeSettings::max, type::whole_number(1, 100), "Most extra tries."}}};
// clang-format on

// Any of `linear`, `{type: linear, ...}` and `{linear: {...}}`, taken apart.
struct WrittenBackoff {
  Value name;
  Section parameters;
  std::optional<Strategy> strategy = type::choice(strategies).read(name);
};

WrittenBackoff take_apart(const Value& value) {
  const auto entry = value.sole_entry();
  const std::string key = entry ? entry->key.node()->text : "";
  // A misspelt curve counts as a curve, so that the message can offer the right one.
  if (meaning_of(key, strategies) || !suggest(key, names_of(strategies)).empty()) {
    const Section parameters(entry->value, backoff_keys);
    if (parameters["type"]) parameters["type"].error("the curve is already named; remove this key");
    return {entry->key, parameters};
  }
  const Section parameters(value, backoff_keys, Bare::first_key);
  return {parameters["type"], parameters};
}

void read_curve(const WrittenBackoff& written, Backoff& backoff) {
  if (written.name && !written.strategy) return;
  if (written.strategy) {
    backoff.curve = written.strategy->curve;
    backoff.increment.reset();
    backoff.base = Backoff{}.base;
    backoff.delays.clear();
  }
  backoff_keys.read(written.parameters, backoff);
  for (const auto& [key, curve] : curve_parameters) {
    if (curve == backoff.curve) continue;
    for (const Value& value : written.parameters.spellings(key)) {
      value.error(fmt::format("applies only to {} backoff, and this one is {}", curve_name(curve),
                              curve_name(backoff.curve)));
    }
  }
  if (written.strategy && backoff.curve == Curve::custom && !written.parameters["delays"])
    written.name.error("custom backoff needs its delays, as in {custom: {delays: [1s, 5s]}}");
}

json::value show_curve(Backoff backoff) {
  backoff.increment = backoff.increment.value_or(backoff.initial_delay);
  json::object shown = backoff_keys.show(backoff);
  for (const auto& [key, curve] : curve_parameters) {
    if (curve != backoff.curve) shown.stable_erase(key);
  }
  return shown;
}

void read_delays(const Section& retry, const Section& parameters, Backoff& backoff) {
  const auto read = [&](const std::string& key, Duration& delay) {
    std::vector<Value> spellings = parameters.spellings(key);
    spellings.insert(spellings.begin(), retry[key]);
    spellings.push_back(retry[key + "_ms"]);
    return or_in_ms(type::duration).read_agreed(spellings, delay);
  };
  const auto initial = read("initial_delay", backoff.initial_delay);
  const auto longest = read("max_delay", backoff.max_delay);
  const auto& place = initial ? initial : longest;
  if (place && backoff.curve != Curve::custom && backoff.initial_delay > backoff.max_delay) {
    place->warn(fmt::format("initial_delay ({0}) is above max_delay ({1}), so no wait is longer than {1}",
                            format_duration(backoff.initial_delay), format_duration(backoff.max_delay)));
  }
}

void read_jitter(const Value& value, const WrittenBackoff& written, Backoff& backoff) {
  bool& is_implied = value.context().implied.jitter;
  if (written.strategy && std::exchange(is_implied, false)) backoff.jitter = Jitter::none;
  std::optional<Jitter> implied;
  if (written.strategy) implied = written.strategy->jitter;
  const auto stated = type::choice(jitters).read(value);
  if (implied && stated && implied != stated) value.disagrees_with(written.name);
  backoff.jitter = implied.value_or(stated.value_or(backoff.jitter));
  if (implied || stated) is_implied = !value;
  if (written.name && backoff.jitter == Jitter::decorrelated &&
      (backoff.curve != Curve::exponential || backoff.base != Backoff{}.base)) {
    written.name.warn("has no effect: decorrelated jitter follows no curve");
  }
}

void read_hints(const Value& value, const WrittenBackoff& written, HintPolicy& hints) {
  bool& is_implied = value.context().implied.spread;
  if (written.strategy && std::exchange(is_implied, false)) hints.spread = HintPolicy{}.spread;
  const bool is_exact = written.strategy && written.strategy->exact_hints;
  if (is_exact) hints.spread = 0;
  hints.enabled = type::read_switch(value).value_or(is_exact || hints.enabled);
  const Section section(value, hint_keys, Bare::switches);
  hint_keys.read(section, hints);
  if (is_exact && !hints.enabled) value.disagrees_with(written.name);
  if (is_exact && hints.spread != 0) section["spread"].disagrees_with(written.name);
  if (is_exact || section["spread"]) is_implied = !section["spread"];
}

json::value show_hints(const HintPolicy& hints) {
  return hints.enabled ? json::value(hint_keys.show(hints)) : json::value(false);
}

void read_waits(const Section& retry, RetryConfig& config) {
  const WrittenBackoff written = take_apart(retry["backoff"]);
  read_curve(written, config.backoff);
  read_delays(retry, written.parameters, config.backoff);
  read_jitter(retry["jitter"], written, config.backoff);
  read_hints(retry["retry_after"], written, config.retry_after);
}

void raise_zero_attempts(const Section& retry, RetryConfig& config) {
  for (const Value& value : retry.spellings("attempts")) {
    if (config.attempts != 0 || value.integer(0) != 0) continue;
    value.warn("0 acts as 1, as attempts counts the first try too");
    config.attempts = 1;
  }
}

void warn_of_unused_factor(const Section& retry, RetryConfig& config) {
  if (retry["jitter_factor"].number(0, 1) && config.backoff.jitter != Jitter::proportional)
    retry["jitter_factor"].warn("has no effect without jitter: true");
}

void restore_default_matchers(const Section& /*retry*/, RetryConfig& config) {
  if (config.retry_on.empty()) config.retry_on = RetryPolicy{}.retry_on;
}

void warn_of_unused_hedge(const Section& retry, RetryConfig& config) {
  if (retry["hedge"] && config.hedge && config.attempts == 1)
    retry["hedge"].warn("has no effect with attempts: 1, as a hedge is an attempt");
}

std::optional<Names> read_idempotency_headers(const Value& value) {
  if (value.is_off()) return Names();
  if (value.is_scalar() && parse_boolean(value.text().value_or("")) == true)
    return value.expected("the names of headers, such as [Idempotency-Key], or off");
  for (const Value& item : value.items()) {
    if (is_credential(type::header_name().read(item).value_or("")))
      item.error("holds a credential; name the header whose value marks one operation");
  }
  return header_names.read(value);
}

Type<std::vector<Matcher>> matchers_or_off() {
  auto type = type::list_of(matcher_type());
  type.form.words.insert(type.form.words.end(), {"false", "none"});
  type.read = [read = type.read](const Value& value) {
    return value.is_off() ? std::optional(std::vector<Matcher>()) : read(value);
  };
  return type;
}

// These keys of retry_config have their members one level down, in RetryPolicy::backoff.
auto in_backoff(auto member) {
  return [member](auto& config) -> auto& { return config.backoff.*member; };
}

const Type<Names> idempotency_type{header_names.form, read_idempotency_headers, header_names.show};
const Type<Backoff> backoff_type{.form = {.block = &backoff_keys,
                                          .bare = Bare::first_key,
                                          .words_as_keys = names_of(strategies),
                                          .under_word = &backoff_keys},
                                 .show = show_curve};
const Type<HintPolicy> hints_type{.form = type::block_or_off(hint_keys, Bare::switches).form,
                                  .show = show_hints};

// clang-format off
const Table<RetryConfig> retry_keys{"retry_config", "under retry_config", {
  {"attempts, max_attempts", &RetryPolicy::attempts, type::whole_number(0),
   "Tries in all, the first included.", raise_zero_attempts},
  {"backoff", &RetryPolicy::backoff, backoff_type, "How waits grow.", read_waits},
  {"initial_delay, initial_delay_ms", in_backoff(&Backoff::initial_delay), type::read_by_rule(type::duration),
   "The first wait."},
  {"max_delay, max_delay_ms", in_backoff(&Backoff::max_delay), type::read_by_rule(type::duration),
   "No wait is longer, whatever its source."},
  {"jitter", in_backoff(&Backoff::jitter), type::read_by_rule(type::choice(jitters)),
   "Draws each wait at random."},
  {"jitter_factor", in_backoff(&Backoff::jitter_factor), type::number(0, 1),
   "Width of the range for jitter: true, from 0 to 1.", warn_of_unused_factor},
  {"retry_on", &RetryPolicy::retry_on, type::list_of(matcher_type()), "Failures to retry.",
   restore_default_matchers},
  {"retry_unless", &RetryPolicy::retry_unless, type::list_of(matcher_type()),
   "Failures never to retry; wins over retry_on."},
  {"retry_budget, retry_budget_ms", &RetryPolicy::retry_budget,
   or_in_ms(type::optional(type::duration, "off")), "Most time a request spends waiting, summed."},
  {"retry_after", &RetryPolicy::retry_after, hints_type, "Waits as long as the server asks, unless false."},
  {"on_failure", &RetryConfig::on_failure, on_failure_type(),
   "What the client gets when the attempts are over."},
  {"idempotent", &RetryPolicy::idempotent, type::boolean, "Any request here may be sent twice, a POST too."},
  {"idempotency_headers", &RetryPolicy::idempotency_headers, idempotency_type,
   "Headers that hold an idempotency key, or off."},
  {"throttle", &RetryPolicy::throttle, type::block_or_off(throttle_keys, Bare::switches),
   "Holds retries and hedges to a share of requests."},
  {"hedge", &RetryPolicy::hedge, type::block_or_off(hedge_keys, Bare::switches),
   "Races another try against a slow one.", warn_of_unused_hedge},
  {"resume", &RetryPolicy::resume, type::boolean, "Finishes a broken download with Range requests."},
  {"chain", &RetryPolicy::chain, type::boolean,
   "Shares retries and a deadline with the proxies before and after this one."},
  {"stream", &RetryPolicy::stream, stream_type(),
   "Retries an event stream that fails before its first content."},
  {"fail_over_on", &RetryPolicy::fail_over_on, matchers_or_off(),
   "Failures that go straight to on_failure, unretried, or off."},
  {"fail_over_after", &RetryPolicy::fail_over_after, type::optional(type::duration, "off"),
   "Most time a request spends waiting or held before on_failure."}}};
// clang-format on

}  // namespace

void warn_of_idle_fail_over(const Value& retry_config, std::span<const Route> routes) {
  // An on_failure that could not be read would seem to be missing.
  if (retry_config.context().report.has_errors()) return;
  const Value key = Section(retry_config, retry_keys)["fail_over_after"];
  if (key && !key.is_off() && std::ranges::none_of(routes, &Route::has_on_failure))
    key.warn("has no effect without on_failure; to bound the waits, use retry_budget");
}

Type<Route> retry_config_type() {
  const auto show = [](const Route& route) { return retry_keys.show({route.retry, route.on_failure}); };
  const auto amend = [](const Value& value, Route& route) {
    RetryConfig config{std::move(route.retry), std::move(route.on_failure)};
    retry_keys.read({value, retry_keys}, config);
    route.on_failure = std::move(config.on_failure);
    route.retry = std::move(config);
  };
  return {.form = {.block = &retry_keys}, .show = show, .amend = amend};
}

}  // namespace retry_proxy::config
