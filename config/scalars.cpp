#include "config/scalars.hpp"

#include <fmt/core.h>

#include <array>
#include <boost/locale/utf.hpp>
#include <cmath>

#include "config/report.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

struct SizeUnit {
  std::string_view name;
  std::uint64_t bytes;
};

// A bare "k" or "M" is left out: nginx and Kubernetes disagree on what it means.
constexpr auto size_units = std::to_array<SizeUnit>({{"TiB", 1ULL << 40},
                                                     {"GiB", 1ULL << 30},
                                                     {"MiB", 1ULL << 20},
                                                     {"KiB", 1ULL << 10},
                                                     {"TB", 1'000'000'000'000},
                                                     {"GB", 1'000'000'000},
                                                     {"MB", 1'000'000},
                                                     {"KB", 1'000},
                                                     {"B", 1},
                                                     {"bytes", 1},
                                                     {"", 1}});

constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }

bool is_variable_name(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return is_letter(c) || is_digit(c) || c == '_'; });
}

// Where the "${" at the start of the text is closed. A default may hold braces of its own.
std::size_t closing_brace(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i;
  }
  return std::string_view::npos;
}

// Returns the cause of a failure, or "".
std::string expand_into(std::string& result, std::string_view text, const Environment& environment,
                        int depth) {
  constexpr int deepest_default = 8;
  if (depth > deepest_default) return "${NAME:-default} is nested more than 8 deep";
  for (auto start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
    if (start > 0 && text[start - 1] == '$') {
      result.append(text.substr(0, start)) += '{';
      text.remove_prefix(start + 2);
      continue;
    }
    result += text.substr(0, start);
    text.remove_prefix(start);
    const auto end = closing_brace(text);
    const auto inside = text.substr(2, end - 2);
    const auto default_at = inside.find(":-");
    const std::string name(inside.substr(0, default_at));
    if (end == std::string_view::npos || !is_variable_name(name)) {
      return "expected ${NAME} or ${NAME:-default}; write $${ for a literal ${";
    }
    text.remove_prefix(end + 1);
    const auto value = environment(name);
    if (default_at != std::string_view::npos && (!value || value->empty())) {
      auto failure = expand_into(result, inside.substr(default_at + 2), environment, depth + 1);
      if (!failure.empty()) return failure;
    } else if (value) {
      result += *value;
    } else {
      return fmt::format("the environment variable {0} is not set; set it, or write ${{{0}:-default}}",
                         printable(name));
    }
    if (result.size() > largest_file) return "larger than 8 MiB, with variables expanded";
  }
  result += text;
  return {};
}

}  // namespace

std::optional<double> parse_typed_number(std::string_view text) {
  std::string digits(trim(text));
  if (digits.starts_with('+')) digits.erase(0, 1);
  if (!digits.empty() && is_digit(digits.front()) && is_digit(digits.back())) std::erase(digits, '_');
  const auto number = parse_number<double>(digits);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "y") return true;
  if (word == "false" || word == "no" || word == "off" || word == "n") return false;
  return std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const auto unit_at = text.find_last_of("0123456789") + 1;
  const auto number = parse_typed_number(text.substr(0, unit_at));
  if (!number || *number < 0) return std::nullopt;
  std::string name = to_lower(trim(text.substr(unit_at)));
  // Kubernetes writes "Ki" for "KiB".
  if (name.ends_with('i')) name += 'b';
  for (const auto& unit : size_units) {
    if (!iequals(name, unit.name)) continue;
    const double bytes = *number * static_cast<double>(unit.bytes);
    if (bytes > static_cast<double>(largest_size) || (unit.bytes == 1 && bytes != std::floor(bytes))) break;
    return static_cast<std::uint64_t>(std::llround(bytes));
  }
  return std::nullopt;
}

std::string format_size(std::uint64_t bytes) {
  if (bytes == 0) return "0B";
  const auto& unit =
      *std::ranges::find_if(size_units, [bytes](const SizeUnit& u) { return bytes % u.bytes == 0; });
  return fmt::format("{}{}", bytes / unit.bytes, unit.name);
}

bool is_spelling_of(std::string_view text, std::string_view name) {
  const auto letters = [](std::string_view word) {
    std::string lower = to_lower(trim(word));
    std::erase_if(lower, [](char c) { return c == '_' || c == '-'; });
    return lower;
  };
  return letters(text) == letters(name);
}

bool is_token(std::string_view text) {
  constexpr std::string_view signs = "!#$%&'*+-.^_`|~";
  return !text.empty() && std::ranges::all_of(text, [signs](char c) {
    return is_letter(c) || is_digit(c) || signs.find(c) != std::string_view::npos;
  });
}

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const auto* next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

Parsed<Expanded> expand_variables(std::string_view text, const Environment& environment) {
  Expanded expanded;
  if (auto failure = expand_into(expanded.text, text, environment, 0); !failure.empty()) return failure;
  return expanded;
}

}  // namespace retry_proxy::config
