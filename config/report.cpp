#include "config/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

constexpr std::size_t most_diagnostics = 1'000;
constexpr std::size_t longest_quote = 80;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    // Bytes outside ASCII are spelled out too: a no-break space or a curly quote is often the very fault.
    const bool is_plain = c >= ' ' && c <= '~';
    result += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return result;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i <= b.size(); ++i) {
      const std::size_t replaced = diagonal + (to_lower(c) == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Report::Report(std::string_view file) : file_(file) {
  std::ranges::replace_if(
      file_, [](unsigned char c) { return c < ' '; }, '?');
}

void Report::error(Position at, std::string_view key_path, const std::string& cause) {
  add(true, at, key_path, cause);
}

void Report::warning(Position at, std::string_view key_path, const std::string& cause) {
  add(false, at, key_path, cause);
}

void Report::outside_error(std::string_view source, const std::string& cause) {
  const auto text = fmt::format("{}: {}", source, cause);
  if (found_.try_emplace({Position{}, text}, Diagnostic{true, text}).second) ++errors_;
}

void Report::add(bool is_error, Position at, std::string_view key_path, const std::string& cause) {
  std::size_t& count = is_error ? errors_ : warnings_;
  if (found_.contains({at, cause}) || ++count > most_diagnostics) return;
  std::string text = at.line > 0 ? fmt::format("{}:{}:{}", file_, at.line, at.column) : file_;
  const std::string_view severity = is_error ? "" : "warning";
  for (const std::string_view part : {severity, key_path, std::string_view(cause)}) {
    if (!part.empty()) text.append(text.empty() ? "" : ": ").append(part);
  }
  found_.try_emplace({at, cause}, Diagnostic{is_error, std::move(text)});
}

std::vector<Diagnostic> Report::diagnostics() const {
  std::vector<Diagnostic> all;
  all.reserve(found_.size());
  for (const auto& [key, diagnostic] : found_) all.push_back(diagnostic);
  for (const bool is_error : {true, false}) {
    if ((is_error ? errors_ : warnings_) <= most_diagnostics) continue;
    all.push_back({is_error, fmt::format("{}: only the first {} {} are shown", file_, most_diagnostics,
                                         is_error ? "errors" : "warnings")});
  }
  return all;
}

std::string printable(std::string_view text) {
  std::string shown;
  if (const auto at = text.rfind('@'); at != std::string_view::npos && text.find(':') < at) {
    shown = "...";
    text.remove_prefix(at);
  }
  return shown + escaped(text.substr(0, longest_quote)) + (text.size() > longest_quote ? "..." : "");
}

std::string in_quotes(std::string_view text) { return '"' + printable(text) + '"'; }

std::string child_path(std::string_view path, std::string_view key) {
  return std::string(path) + (path.empty() ? "" : ".") + printable(key);
}

std::string item_path(std::string_view path, std::size_t index) { return fmt::format("{}[{}]", path, index); }

std::string suggest(std::string_view word, const Words& names) {
  std::string_view best;
  std::size_t least = std::clamp<std::size_t>((word.size() + 1) / 3, 1, 3) + 1;
  for (const auto name : names) {
    if (word.size() >= name.size() + least) continue;
    if (const auto distance = edit_distance(word, name); distance < least) {
      best = name;
      least = distance;
    }
  }
  return best.empty() ? "" : fmt::format("did you mean \"{}\"?", best);
}

std::string one_of(const Words& names) {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

}  // namespace retry_proxy::config
