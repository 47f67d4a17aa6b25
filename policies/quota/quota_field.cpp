#include "policies/quota/quota_field.hpp"

#include <bit>
#include <cstring>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

// Compares with a lower-case literal, several letters at a time. Setting a bit in every byte would also turn
// control characters into digits and hyphens, but a field's name holds none.
template <std::size_t size>
[[gnu::always_inline]] inline bool has_letters(const char* text, const char (&word)[size]) {
  constexpr std::size_t length = size - 1;
  constexpr std::size_t step = std::min<std::size_t>(std::bit_floor(length), 8);
  static_assert(length <= 3 * step);
  const auto agree_at = [&](std::size_t at) {
    std::uint64_t ours = 0;
    std::uint64_t theirs = 0;
    std::memcpy(&ours, word + at, step);
    std::memcpy(&theirs, text + at, step);
    return ((ours ^ theirs) & ~0x2020'2020'2020'2020U) == 0;
  };
  return agree_at(0) && agree_at(length - step) && (length <= 2 * step || agree_at(step));
}

template <std::size_t... sizes>
bool is_word(std::string_view text, const char (&... words)[sizes]) {
  return ((text.size() == sizes - 1 && has_letters(text.data(), words)) || ...);
}

// Removes these whole words from the start of a name, and the hyphen after them.
template <std::size_t size>
[[gnu::always_inline]] inline bool take_words(std::string_view& name, const char (&words)[size]) {
  if (name.size() < size - 1 || !has_letters(name.data(), words)) return false;
  if (name.size() >= size && name[size - 1] != '-') return false;
  name.remove_prefix(std::min(size, name.size()));
  return true;
}

std::optional<QuotaFamily> take_family(std::string_view& name) {
  using enum QuotaFamily;
  if (take_words(name, "x-ratelimit")) return x_ratelimit;
  if (take_words(name, "ratelimit")) return ietf;
  if (take_words(name, "anthropic-ratelimit")) return anthropic;
  if (take_words(name, "x-rate-limit") || take_words(name, "rate-limit")) return x_rate_limit;
  if (take_words(name, "ratelimitbysize")) return mistral;
  if (take_words(name, "x-ratelimitbysize")) return x_mistral;
  if (take_words(name, "x-user-limit")) return x_user;
  if (take_words(name, "x-app-limit")) return x_app;
  if (take_words(name, "x-ms-user-quota")) return azure;
  if (take_words(name, "x-sentry-rate-limit") || take_words(name, "x-hubspot-ratelimit")) return vendor;
  return std::nullopt;
}

std::optional<QuotaRole> take_role(std::string_view& rest) {
  using enum QuotaRole;
  if (take_words(rest, "remaining")) return remaining;
  if (take_words(rest, "limit") || take_words(rest, "max")) return limit;
  if (take_words(rest, "reset-after") || take_words(rest, "resets-after")) return reset_after;
  if (take_words(rest, "reset")) return reset;
  if (take_words(rest, "used")) return used;
  if (take_words(rest, "policy")) return policy;
  if (take_words(rest, "period") || take_words(rest, "renewalperiod")) return window;
  if (take_words(rest, "interval-milliseconds")) return window_in_milliseconds;
  if (take_words(rest, "resource") || take_words(rest, "name") || take_words(rest, "bucket")) return name;
  return std::nullopt;
}

std::optional<Duration> window_named(std::string_view word) {
  using namespace std::chrono;
  if (is_word(word, "second", "sec", "secondly")) return seconds{1};
  if (is_word(word, "minute", "min")) return minutes{1};
  if (is_word(word, "hour", "hourly")) return hours{1};
  if (is_word(word, "day", "daily")) return days{1};
  if (is_word(word, "week", "weekly")) return weeks{1};
  if (is_word(word, "month", "monthly")) return months{1};
  if (is_word(word, "year")) return years{1};
  return std::nullopt;
}

}  // namespace

std::optional<QuotaField> read_quota_field(std::string_view name, std::string_view value) {
  const auto family = take_family(name);
  if (!family) return std::nullopt;
  if (name.empty()) return QuotaField{*family, QuotaRole::list, {}, value};
  if (const auto role = take_role(name)) return QuotaField{*family, *role, name, value};
  if (const std::size_t hyphen = name.rfind('-'); hyphen != std::string_view::npos) {
    std::string_view last = name.substr(hyphen + 1);
    if (const auto role = take_role(last)) return QuotaField{*family, *role, name.substr(0, hyphen), value};
  }
  // HubSpot gives its limit for a day as X-HubSpot-RateLimit-Daily.
  if (window_named(name)) return QuotaField{*family, QuotaRole::limit, name, value};
  return std::nullopt;
}

QuotaSubject read_quota_subject(std::string_view subject) {
  using Unit = QuotaSubject::Unit;
  if (is_word(subject, "requests")) return {Unit::requests};
  if (is_word(subject, "tokens")) return {Unit::other};
  QuotaSubject meaning;
  // A window may have a count, as in "24hour" and "req-10-second".
  double count = 1;
  while (!subject.empty()) {
    std::string_view word = next_item(subject, '-');
    const std::size_t digits = std::ranges::find_if_not(word, is_digit) - word.begin();
    if (digits > 0) count = parse_decimal(word.substr(0, digits)).value_or(0);
    word.remove_prefix(digits);
    if (const auto window = window_named(word)) {
      meaning.window = from_milliseconds(count * static_cast<double>(window->count()));
    } else if (is_word(word, "concurrent", "concurrency")) {
      return {Unit::concurrent_requests};
    } else if (is_word(word, "requests", "request", "req")) {
      meaning.unit = Unit::requests;
    } else if (!word.empty() && !is_word(word, "per") && meaning.unit == Unit::unstated) {
      meaning.unit = Unit::other;
    }
  }
  return meaning;
}

}  // namespace retry_proxy
