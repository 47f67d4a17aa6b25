#include <algorithm>
#include <array>
#include <unordered_set>

#include "config/read/readers.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

bool is_per_connection(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"connection", "content-length", "keep-alive", "proxy-connection", "te",
                                       "trailer", "transfer-encoding", "upgrade"});
  return std::ranges::find(names, to_lower(name)) != names.end();
}

// No message here repeats a value.
std::vector<HeaderEdit> read_header_map(const Value& map, bool is_sent, bool may_remove) {
  std::vector<HeaderEdit> headers;
  std::unordered_set<std::string> seen;
  for (const auto& [key, value] : map.entries()) {
    const auto name = read_header_name(key);
    if (!name) continue;
    if (!seen.insert(to_lower(*name)).second) key.error("duplicate header; letter case makes no difference");
    if (is_sent && is_per_connection(*name)) key.error("the proxy sets this header itself");
    if (is_sent && !value && iequals(*name, "host")) key.error("Host cannot be empty or removed");
    if (value.node()->kind != Node::Kind::empty) {
      headers.push_back({*name, value.lines() ? value.text().value_or("") : ""});
    } else if (may_remove) {
      headers.push_back({*name, std::nullopt});
    } else {
      value.error("needs a value; write \"\" for an empty one");
    }
  }
  return headers;
}

std::vector<Header> with_values(const std::vector<HeaderEdit>& edits) {
  std::vector<Header> headers;
  headers.reserve(edits.size());
  for (const auto& edit : edits) headers.push_back({edit.name, *edit.value});
  return headers;
}

}  // namespace

std::optional<std::string> read_header_name(const Value& value) {
  auto name = value.text();
  if (name && is_token(*name)) return name;
  if (!name && value) return std::nullopt;
  return value.error("a header's name holds only letters, digits and signs such as - and _");
}

std::vector<HeaderEdit> read_header_edits(const Value& value) { return read_header_map(value, true, true); }

std::vector<Header> read_headers_to_send(const Value& value) {
  return with_values(read_header_map(value, true, false));
}

std::vector<Header> read_headers_to_match(const Value& value) {
  return with_values(read_header_map(value, false, false));
}

}  // namespace retry_proxy::config
