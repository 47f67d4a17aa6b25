#include <fmt/core.h>

#include "config/read/blocks.hpp"
#include "policies/grpc_status.hpp"

// The keys of an item of retry_on or retry_unless.
namespace retry_proxy::config {
namespace {

constexpr auto failure_kinds = std::to_array<Choice<FailureKind>>({
    {"network", FailureKind::network},
    {"timeout", FailureKind::timeout},
    {"server_error", FailureKind::server_error},
    {"rate_limit", FailureKind::rate_limit},
});

// Reads "409", "520-524" or "5xx".
std::optional<StatusRange> read_statuses(const Value& value) {
  const auto written = value.text();
  if (!written) return std::nullopt;
  const std::string_view text = *written;
  const auto dash = text.find('-');
  auto first = parse_number<int>(trim(text.substr(0, dash)));
  auto last = dash == std::string_view::npos ? first : parse_number<int>(trim(text.substr(dash + 1)));
  if (text.size() == 3 && iequals(text.substr(1), "xx")) {
    first = (text[0] - '0') * 100;
    last = *first + 99;
  }
  if (first && last && *first >= 200 && *first <= *last && *last <= 599) return StatusRange{*first, *last};
  return value.expected("a status from 200 to 599, or a range such as 520-524 or 5xx");
}

json::value show_statuses(StatusRange range) {
  if (range.first == range.last) return range.first;
  return type::as_is(fmt::format("{}-{}", range.first, range.last));
}

std::optional<int> read_grpc_status(const Value& value) {
  constexpr int last_status = grpc_status_count - 1;
  const auto text = value.text();
  if (!text) return std::nullopt;
  if (parse_typed_number(*text)) return value.integer(1, last_status);
  Words names;
  for (int status = 1; status <= last_status; ++status) {
    names.push_back(grpc_status_name(status));
    if (value.says(names.back())) return status;
  }
  return value.reject_word(names);
}

std::vector<HeaderPattern> read_header_patterns(const Value& value) {
  std::vector<HeaderPattern> headers;
  for (const auto& [key, expression] : value.entries()) {
    const auto name = type::header_name().read(key);
    if (!name) continue;
    if (!expression) expression.error("needs a regex; .* takes any value");
    if (const auto pattern = expression.pattern()) headers.push_back({*name, *pattern});
  }
  return headers;
}

json::value show_header_patterns(const std::vector<HeaderPattern>& headers) {
  json::object object;
  for (const HeaderPattern& header : headers) object[header.name] = header.pattern.source();
  return object;
}

const Type<StatusRange> statuses_type{{"status_range"}, read_statuses, show_statuses};
const Type<int> grpc_status_type{{"text"}, read_grpc_status, type::as_text(grpc_status_name)};
const Type<std::vector<HeaderPattern>> patterns_type{
    {"text_map"}, read_header_patterns, show_header_patterns};

// clang-format off
const Table<Matcher> matcher_keys{"matcher", "in an item of retry_on", {
  {"kind", &Matcher::kind, type::optional(type::choice(failure_kinds)), "One of the four kinds of failure."},
  {"status", &Matcher::statuses, type::list_of(statuses_type), "Statuses such as 409, 520-524 or 5xx."},
  {"pattern", &Matcher::pattern, type::optional(type::pattern),
   "An RE2 expression searched in the status line and body, or in the error."},
  {"header", &Matcher::headers, patterns_type,
   "Response headers, each with an RE2 expression searched in its value."},
  {"grpc", &Matcher::grpc_statuses, type::list_of(grpc_status_type), "gRPC statuses, by name or number."}},
  Empty::left_out};
// clang-format on

Matcher read_conditions(const Value& item) {
  const Section section(item, matcher_keys);
  // A condition that is left out would widen the item, so an empty one does not mean "the default".
  if (item.is_empty()) item.error("names no condition");
  for (const Key& key : matcher_keys.keys) {
    const Value condition = section[key.names[0]];
    if (condition.node() != nullptr && condition.is_empty()) condition.error("is empty");
  }
  Matcher matcher;
  matcher_keys.read(section, matcher);
  return matcher;
}

std::optional<Matcher> read_matcher(const Value& item) {
  // Rust's serde, which writes prodigy's files, also spells `network` as {network: null}.
  if (const auto entry = item.sole_entry(); entry && entry->value.is_empty()) {
    if (const auto kind = meaning_of(entry->key.node()->text, failure_kinds)) return Matcher{.kind = kind};
  }
  if (item.is_map()) return read_conditions(item);
  const auto word = item.text();
  if (!word) return std::nullopt;
  if (word->front() >= '0' && word->front() <= '9')
    return Matcher{.statuses = {read_statuses(item).value_or(StatusRange{})}};
  if (const auto kind = meaning_of(*word, failure_kinds)) return Matcher{.kind = kind};
  if (word->find(',') != std::string::npos)
    return item.error("put brackets around a list, as in [network, timeout]");
  Words known = names_of(failure_kinds);
  known.insert(known.end(), {"a status", "a map such as {pattern: REGEX}"});
  return item.reject_word(known);
}

json::value show_matcher(const Matcher& matcher) {
  const json::object shown = matcher_keys.show(matcher);
  return matcher.kind && shown.size() == 1 ? shown.at("kind") : shown;
}

}  // namespace

Type<Matcher> matcher_type() {
  const Words kinds = names_of(failure_kinds);
  const Form form{.shape = "status_range", .words = kinds, .block = &matcher_keys, .words_as_keys = kinds};
  return {form, read_matcher, show_matcher};
}

}  // namespace retry_proxy::config
