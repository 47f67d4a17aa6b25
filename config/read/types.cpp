#include "config/read/types.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace retry_proxy::config::type {
namespace {

std::optional<std::string> read_header_name(const Value& value) {
  auto name = value.text();
  if (name && is_token(*name)) return name;
  if (!name && value) return std::nullopt;
  return value.error("a header's name holds only letters, digits and signs such as - and _");
}

// A header's value may be a secret, so no message here repeats one.
template <class Field>
std::vector<Field> read_header_map(const Value& map, HeadersTo purpose) {
  const bool is_sent = purpose == HeadersTo::send;
  std::vector<Field> fields;
  std::unordered_set<std::string> seen;
  for (const auto& [key, value] : map.entries()) {
    const auto name = read_header_name(key);
    if (!name) continue;
    if (!seen.insert(to_lower(*name)).second) key.error("duplicate header; letter case makes no difference");
    if (is_sent && is_per_connection(*name)) key.error("the proxy sets this header itself");
    if (is_sent && !value && iequals(*name, "host")) key.error("Host cannot be empty or removed");
    if (value.node()->kind != Node::Kind::empty) {
      fields.push_back({*name, value.lines() ? value.text().value_or("") : ""});
    } else if (std::is_same_v<Field, HeaderEdit>) {
      fields.push_back({.name = *name});
    } else {
      value.error("needs a value; write \"\" for an empty one");
    }
  }
  return fields;
}

template <class Field>
json::value show_header_map(const std::vector<Field>& fields) {
  json::object object;
  for (const Field& field : fields) {
    const std::optional<std::string_view> value = field.value;
    object[field.name] = value ? as_is(*value) : json::value();
  }
  return object;
}

void amend_header_edits(const Value& map, std::vector<HeaderEdit>& edits) {
  std::map<std::string, std::size_t> inherited;
  for (std::size_t i = 0; i < edits.size(); ++i) inherited[to_lower(edits[i].name)] = i;
  for (HeaderEdit& edit : read_header_map<HeaderEdit>(map, HeadersTo::send)) {
    const auto found = inherited.find(to_lower(edit.name));
    (found != inherited.end() ? edits[found->second] : edits.emplace_back()) = std::move(edit);
  }
}

std::optional<std::string> read_file_path(const Value& value) {
  const auto path = value.text();
  // The file is read now, so that a fault is reported and a change to it causes a reload.
  value.named_file();
  return path ? std::optional(value.context().absolute(*path)) : std::nullopt;
}

}  // namespace

bool is_per_connection(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"connection", "content-length", "keep-alive", "proxy-connection", "te",
                                       "trailer", "transfer-encoding", "upgrade"});
  return std::ranges::find(names, to_lower(name)) != names.end();
}

json::value show_word(std::string_view word) {
  return word == "true" || word == "false" ? json::value(word == "true") : as_is(word);
}

Type<double> number(double least, double most) {
  const auto read = [=](const Value& value) { return value.number(least, most); };
  return {{most == 1 ? "fraction" : "number", least}, read, as_is};
}

Type<Duration> above_zero(const char* refusal) {
  const auto read = [refusal](const Value& value) {
    const auto time = value.duration();
    return time == Duration::zero() ? value.error(refusal) : time;
  };
  return {duration.form, read, duration.show};
}

std::optional<bool> read_switch(const Value& value) {
  if (value.is_map()) return true;
  if (value.is_off()) return false;
  if (value.is_list()) return value.expected("true, false or a map");
  return value.boolean();
}

json::value hidden(json::value shown) {
  if (!shown.is_object()) return is_empty(shown) ? shown : "(hidden)";
  for (auto& member : shown.get_object()) {
    if (!member.value().is_null()) member.value() = "(hidden)";
  }
  return shown;
}

Type<std::string> file_path() { return {{"text"}, read_file_path, as_is}; }

Type<std::string> header_name() { return {{"text"}, read_header_name, as_is}; }

Type<std::vector<HeaderEdit>> header_edits() {
  return {.form = {"text_map"}, .show = show_header_map<HeaderEdit>, .amend = amend_header_edits};
}

Type<std::vector<Header>> headers(HeadersTo purpose) {
  const auto read = [purpose](const Value& map) { return read_header_map<Header>(map, purpose); };
  return {{"text_map"}, read, show_header_map<Header>};
}

}  // namespace retry_proxy::config::type
