#include "config/read/readers.hpp"
#include "policies/grpc_status.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

// "409", "520-524" or "5xx".
std::optional<StatusRange> parse_statuses(std::string_view text) {
  const auto dash = text.find('-');
  auto first = parse_number<int>(trim(text.substr(0, dash)));
  auto last = dash == std::string_view::npos ? first : parse_number<int>(trim(text.substr(dash + 1)));
  if (text.size() == 3 && iequals(text.substr(1), "xx")) {
    first = (text[0] - '0') * 100;
    last = *first + 99;
  }
  if (!first || !last || *first < 200 || *first > *last || *last > 599) return std::nullopt;
  return StatusRange{*first, *last};
}

std::optional<StatusRange> read_statuses(const Value& value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  if (const auto range = parse_statuses(*text)) return range;
  return value.expected("a status from 200 to 599, or a range such as 520-524 or 5xx");
}

std::optional<int> read_grpc_status(const Value& value) {
  constexpr int last_status = grpc_status_count - 1;
  const auto text = value.text();
  if (!text) return std::nullopt;
  if (parse_typed_number(*text)) return value.integer(1, last_status);
  std::vector<std::string_view> names;
  for (int status = 1; status <= last_status; ++status) {
    names.push_back(grpc_status_name(status));
    if (value.says(names.back())) return status;
  }
  value.reject_word(names);
  return std::nullopt;
}

std::vector<HeaderPattern> read_header_patterns(const Value& value) {
  std::vector<HeaderPattern> headers;
  for (const auto& [key, expression] : value.entries()) {
    const auto name = read_header_name(key);
    if (!name) continue;
    if (!expression) expression.error("needs a regex; .* takes any value");
    if (const auto pattern = expression.pattern()) headers.push_back({*name, *pattern});
  }
  return headers;
}

bool is_empty(const Value& value) { return !value || (!value.is_scalar() && value.node()->children.empty()); }

Matcher read_conditions(const Value& item) {
  const Section section(item, "matcher");
  // A condition that is left out would widen the item, so an empty one does not mean "the default".
  if (is_empty(item)) item.error("names no condition");
  for (const std::string_view key : {"kind", "status", "pattern", "header", "grpc"}) {
    if (section[key].node() != nullptr && is_empty(section[key])) section[key].error("is empty");
  }
  Matcher matcher{.kind = section["kind"].choice(failure_kinds),
                  .pattern = section["pattern"].pattern(),
                  .headers = read_header_patterns(section["header"])};
  for (const Value& status : section["status"].items()) {
    if (const auto range = read_statuses(status)) matcher.statuses.push_back(*range);
  }
  for (const Value& status : section["grpc"].items()) {
    if (const auto code = read_grpc_status(status)) matcher.grpc_statuses.push_back(*code);
  }
  return matcher;
}

Matcher read_matcher(const Value& item) {
  // serde also writes `network` as {network: null}.
  if (const auto entry = item.sole_entry(); entry && is_empty(entry->value)) {
    if (const auto kind = meaning_of(entry->key.node()->text, failure_kinds)) return {.kind = kind};
  }
  if (item.is_map()) return read_conditions(item);
  const auto word = item.text();
  if (!word) return {};
  if (word->front() >= '0' && word->front() <= '9')
    return {.statuses = {read_statuses(item).value_or(StatusRange{})}};
  if (const auto kind = meaning_of(*word, failure_kinds)) return {.kind = kind};
  if (word->find(',') != std::string::npos) {
    item.error("put brackets around a list, as in [network, timeout]");
  } else {
    auto known = names_of(failure_kinds);
    known.insert(known.end(), {"a status", "a map such as {pattern: REGEX}"});
    item.reject_word(known);
  }
  return {};
}

}  // namespace

std::vector<Matcher> read_matchers(const Value& value) {
  std::vector<Matcher> matchers;
  for (const Value& item : value.items()) matchers.push_back(read_matcher(item));
  return matchers;
}

}  // namespace retry_proxy::config
