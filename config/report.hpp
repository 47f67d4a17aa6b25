#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/load.hpp"
#include "config/scalars.hpp"

// The messages of a load, and the helpers that word them. A message is always one line, so any text that came
// from the user must pass through printable() or in_quotes().
namespace retry_proxy::config {

// Lines and columns count from 1. Line 0 stands for the file as a whole.
struct Position {
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

// Collects the errors and warnings of one load, up to 1,000 of each.
class Report {
 public:
  explicit Report(std::string_view file);

  void error(Position at, std::string_view key_path, const std::string& cause);
  void warning(Position at, std::string_view key_path, const std::string& cause);
  // Reports a fault in a flag or an environment variable, which has no place in the file.
  void outside_error(std::string_view source, const std::string& cause);
  // Returns what a parser made of a flag or a variable, or reports the parser's refusal.
  template <class Result>
  std::optional<Result> accept_outside(std::string_view source, Parsed<Result> parsed) {
    if (auto* result = std::get_if<Result>(&parsed)) return std::move(*result);
    outside_error(source, std::get<std::string>(parsed));
    return std::nullopt;
  }

  bool has_errors() const { return errors_ > 0; }
  // Returns the messages in file order.
  std::vector<Diagnostic> diagnostics() const;

 private:
  void add(bool is_error, Position at, std::string_view key_path, const std::string& cause);

  std::string file_;
  // The key leaves out the path, so a fault under an anchor is told once however often the anchor is used.
  std::map<std::pair<Position, std::string>, Diagnostic> found_;
  std::size_t errors_ = 0;
  std::size_t warnings_ = 0;
};

// Makes the user's text fit for a message: short, printable, and without a URL's credentials.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view text);

std::string child_path(std::string_view path, std::string_view key);
std::string item_path(std::string_view path, std::size_t index);

using Words = std::vector<std::string_view>;

template <class Named>
Words names_of(const Named& all) {
  Words names;
  names.reserve(all.size());
  for (const auto& one : all) names.push_back(one.name);
  return names;
}

// Returns `did you mean "attempts"?` if one of the names is close to the word, and otherwise "".
std::string suggest(std::string_view word, const Words& names);
// Joins the names as "a, b or c".
std::string one_of(const Words& names);

}  // namespace retry_proxy::config
