#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Lays out text for a terminal, and prints the result or the refusal of a command.
namespace retry_proxy::cli {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_input = 2;

enum class Ink : std::uint8_t { bold = 1, faint = 2, red = 31, green = 32, cyan = 36 };

// In colour only if standard output is a terminal and NO_COLOR is not set.
std::string paint(Ink ink, std::string_view text);

// The user's text, whole, with anything that a terminal would act on spelled out.
std::string displayable(std::string_view text);

// Counts the columns that the text takes, leaving out colour codes.
std::size_t width_of(std::string_view text);

// An indented line for a label and its text, which wraps under itself.
std::string labelled(std::string_view label, std::string_view text);
std::string wrapped(std::string_view text, std::size_t indent = 0);

// Solid up to `solid` and shaded up to `shaded`, both as fractions of the width.
std::string bar(double solid, double shaded, int width);

// The first row is the heading. `alignment` has '<' or '>' for each column.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

// Writes 1000 as "1,000".
std::string with_commas(std::uint64_t number);

// Prints the message as an error and returns exit_bad_input.
int refuse(const std::string& message);
// Prints a command's result and returns its exit status.
int print_result(const std::string& text);

}  // namespace retry_proxy::cli
