#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

// Parses single values as people type them. These functions know nothing of YAML and report nothing.
namespace retry_proxy::config {

// The most bytes in a configuration, in a file that it names, or in a value with its variables expanded.
inline constexpr std::size_t largest_file = 8 << 20;

// A value, or the reason why it was refused.
template <class Result>
using Parsed = std::variant<Result, std::string>;

// Finite and decimal: "010" is 10, and "1_000" and "+1e3" are 1000.
std::optional<double> parse_typed_number(std::string_view text);
std::optional<bool> parse_boolean(std::string_view text);

// "64KiB", "1.5 MB" or bytes, up to largest_size.
inline constexpr std::uint64_t largest_size = 1ULL << 50;
std::optional<std::uint64_t> parse_size(std::string_view text);
// parse_size reads it back exactly.
std::string format_size(std::uint64_t bytes);

// Whatever the letter case, "-" and "_": "ServerError" is "server_error".
bool is_spelling_of(std::string_view text, std::string_view name);

// Fit to be a header's name or a method.
bool is_token(std::string_view text);
bool is_utf8(std::string_view text);

using Environment = std::function<std::optional<std::string>(const std::string& name)>;
struct Expanded {
  std::string text;
};
// Fills in ${NAME} and ${NAME:-default}. What the environment gives is not expanded again.
Parsed<Expanded> expand_variables(std::string_view text, const Environment& environment);

}  // namespace retry_proxy::config
