#pragma once

#include <optional>
#include <string_view>

#include "policies/text.hpp"

// Reads lists such as `"burst";r=0;t=2, "day";r=9`, more leniently than RFC 9651 does.
namespace retry_proxy {

// As next_item, but a separator within quotes does not count.
constexpr std::string_view next_member(std::string_view& list, char separator = ',') {
  std::size_t end = 0;
  for (bool is_quoted = false; end < list.size() && (is_quoted || list[end] != separator); ++end) {
    if (list[end] == '"') is_quoted = !is_quoted;
    if (is_quoted && list[end] == '\\' && end + 1 < list.size()) ++end;
  }
  const std::string_view member = list.substr(0, end);
  list.remove_prefix(std::min(end + 1, list.size()));
  return trim(member);
}

// Escapes stay as they are.
constexpr std::string_view without_quotes(std::string_view text) {
  return text.size() >= 2 && text.front() == '"' && text.back() == '"' ? text.substr(1, text.size() - 2)
                                                                       : text;
}

// The value of the first `name=value` in a list.
constexpr std::optional<std::string_view> parameter_in(std::string_view list, char separator,
                                                       std::string_view name) {
  while (!list.empty()) {
    std::string_view parameter = next_member(list, separator);
    if (next_item(parameter, '=') == name) return without_quotes(trim(parameter));
  }
  return std::nullopt;
}

}  // namespace retry_proxy
