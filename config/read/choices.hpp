#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "config/scalars.hpp"

// The words that stand for each enum's values, for the loader, the schema and describe().
namespace retry_proxy::config {

template <class Meaning>
struct Choice {
  std::string_view name;
  Meaning meaning;
};

template <class Meaning, std::size_t size>
using Choices = std::array<Choice<Meaning>, size>;

// A curve, or one of policybook's names for a curve with its jitter.
struct Strategy {
  Curve curve = Curve::exponential;
  std::optional<Jitter> jitter;
  bool exact_hints = false;

  bool operator==(const Strategy&) const = default;
};

enum class FailureAction : std::uint8_t { stop, next_route, fallback };

inline constexpr auto strategies = std::to_array<Choice<Strategy>>({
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

inline constexpr auto jitters = std::to_array<Choice<Jitter>>({
    {"false", Jitter::none},
    {"none", Jitter::none},
    {"true", Jitter::proportional},
    {"full", Jitter::full},
    {"equal", Jitter::equal},
    {"decorrelated", Jitter::decorrelated},
});

inline constexpr auto failure_kinds = std::to_array<Choice<FailureKind>>({
    {"network", FailureKind::network},
    {"timeout", FailureKind::timeout},
    {"server_error", FailureKind::server_error},
    {"rate_limit", FailureKind::rate_limit},
});

inline constexpr auto failure_actions = std::to_array<Choice<FailureAction>>({
    {"stop", FailureAction::stop},
    {"continue", FailureAction::next_route},
    {"fallback", FailureAction::fallback},
});

inline constexpr auto log_levels = std::to_array<Choice<LogLevel>>({
    {"trace", LogLevel::trace},
    {"debug", LogLevel::debug},
    {"info", LogLevel::info},
    {"warn", LogLevel::warn},
    {"warning", LogLevel::warn},
    {"error", LogLevel::error},
    {"off", LogLevel::off},
    {"false", LogLevel::off},
});

inline constexpr auto access_logs = std::to_array<Choice<AccessLog>>({
    {"all", AccessLog::all},
    {"failures", AccessLog::failures},
    {"off", AccessLog::off},
    {"true", AccessLog::all},
    {"false", AccessLog::off},
});

inline constexpr auto log_formats =
    std::to_array<Choice<LogFormat>>({{"text", LogFormat::text}, {"json", LogFormat::json}});
inline constexpr auto http2_modes = std::to_array<Choice<Http2>>(
    {{"auto", Http2::automatic}, {"true", Http2::always}, {"false", Http2::never}});
inline constexpr auto holds_when_open = std::to_array<Choice<bool>>({{"reject", false}, {"hold", true}});
inline constexpr auto gives_up_over_max = std::to_array<Choice<bool>>({{"cap", false}, {"give_up", true}});

// "yes", "on" and the like count as "true" and "false".
template <class Meaning, std::size_t size>
std::optional<Meaning> meaning_of(std::string_view word, const Choices<Meaning, size>& choices) {
  if (const auto boolean = parse_boolean(word)) word = *boolean ? "true" : "false";
  for (const auto& choice : choices) {
    if (is_spelling_of(word, choice.name)) return choice.meaning;
  }
  return std::nullopt;
}

// The first name with that meaning.
template <class Meaning, std::size_t size>
std::string_view name_of(const Meaning& meaning, const Choices<Meaning, size>& choices) {
  for (const auto& choice : choices) {
    if (choice.meaning == meaning) return choice.name;
  }
  return {};
}

template <class Named>
std::vector<std::string_view> names_of(const Named& all) {
  std::vector<std::string_view> names;
  names.reserve(all.size());
  for (const auto& one : all) names.push_back(one.name);
  return names;
}

}  // namespace retry_proxy::config
