#include "proxy/tracing/trace_context.hpp"

#include <algorithm>

namespace retry_proxy::tracing {
namespace {

constexpr std::size_t parent_size = 55;
constexpr std::uint8_t known_flags = 0b11;
constexpr std::size_t longest_state = 512;
constexpr int most_state_members = 32;
constexpr std::size_t longest_key_or_value = 256;

bool is_lower_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }

// This runs for most requests. With a fixed size and no branch, it compiles to a few vector instructions.
template <std::size_t size>
bool is_id(const char* digits) {
  std::uint8_t bad = 0;
  std::uint8_t nonzero = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const auto c = static_cast<std::uint8_t>(digits[i]);
    const bool is_no_digit = static_cast<std::uint8_t>(c - '0') > 9;
    const bool is_no_letter = static_cast<std::uint8_t>(c - 'a') > 5;
    bad |= static_cast<std::uint8_t>(is_no_digit & is_no_letter);
    nonzero |= static_cast<std::uint8_t>(c ^ '0');
  }
  return bad == 0 && nonzero != 0;
}

bool is_state_member(std::string_view member) {
  const std::size_t equals = member.find('=');
  if (equals == std::string_view::npos) return false;
  const std::string_view key = member.substr(0, equals);
  const std::string_view value = member.substr(equals + 1);
  constexpr std::string_view key_characters = "abcdefghijklmnopqrstuvwxyz0123456789_-*/@";
  return !key.empty() && !value.empty() && std::max(key.size(), value.size()) <= longest_key_or_value &&
         key.find_first_not_of(key_characters) == std::string_view::npos && key.find_first_of("_-*/@") != 0 &&
         std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~' && c != '='; });
}

}  // namespace

std::optional<TraceParent> parse_traceparent(std::string_view text) {
  if (text.size() < parent_size || text[2] != '-' || text[35] != '-' || text[52] != '-') return std::nullopt;
  if (!is_lower_hex(text[0]) || !is_lower_hex(text[1]) || text.starts_with("ff")) return std::nullopt;
  if (text.size() > parent_size && (text.starts_with("00") || text[parent_size] != '-')) return std::nullopt;
  if (!is_id<32>(&text[3]) || !is_id<16>(&text[36]) || !is_lower_hex(text[53]) || !is_lower_hex(text[54]))
    return std::nullopt;
  const int flags = is_digit(text[54]) ? text[54] - '0' : text[54] - 'a' + 10;
  return TraceParent{text.substr(3, 32), text.substr(36, 16), static_cast<std::uint8_t>(flags & known_flags)};
}

std::optional<TraceParent> trace_parent_of(const Fields& fields) {
  std::optional<std::string_view> found;
  for (const Field field : fields) {
    if (!iequals(field.name, parent_header)) continue;
    if (found) return std::nullopt;
    found = field.value;
  }
  return found ? parse_traceparent(*found) : std::nullopt;
}

std::string trace_state_of(const Fields& fields) {
  const std::string all = fields.join(state_header, ",");
  std::string kept;
  int members = 0;
  for (std::string_view list = all; !list.empty();) {
    const std::string_view member = next_item(list);
    if (member.empty()) continue;
    if (!is_state_member(member) || ++members > most_state_members) return {};
    const std::string_view joint = kept.empty() ? "" : ",";
    if (kept.size() + joint.size() + member.size() <= longest_state) kept.append(joint).append(member);
  }
  return kept;
}

}  // namespace retry_proxy::tracing
