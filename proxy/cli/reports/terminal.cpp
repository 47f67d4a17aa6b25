#include "proxy/cli/reports/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "config/scalars.hpp"

namespace retry_proxy::cli {
namespace {

constexpr std::size_t page_width = 100;
constexpr std::size_t label_width = 18;

bool wants_colour() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return isatty(STDOUT_FILENO) == 1 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

std::string padding(std::string_view text, std::size_t width) {
  return std::string(width - std::min(width, width_of(text)), ' ');
}

}  // namespace

std::string paint(Ink ink, std::string_view text) {
  static const bool colour = wants_colour();
  return colour && !text.empty() ? fmt::format("\033[{}m{}\033[0m", static_cast<int>(ink), text)
                                 : std::string(text);
}

std::string displayable(std::string_view text) {
  // UTF-8 has control characters of its own, U+0080 to U+009F.
  const auto is_control = [](unsigned char lead, unsigned char next) { return lead == 0xc2 && next < 0xa0; };
  const bool keeps_utf8 = config::is_utf8(text) && std::ranges::adjacent_find(text, is_control) == text.end();
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool kept = byte < 0x80 ? byte >= ' ' && byte <= '~' : keeps_utf8;
    shown += kept ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return shown;
}

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  bool in_code = false;
  for (const char c : text) {
    const bool continues_character = (c & 0xc0) == 0x80;
    in_code = in_code || c == '\033';
    if (!in_code && !continues_character) ++width;
    in_code = in_code && c != 'm';
  }
  return width;
}

std::string wrapped(std::string_view text, std::size_t indent) {
  std::string lines;
  std::size_t column = indent;
  while (!text.empty()) {
    std::size_t end = text.find(' ');
    // A key stays with its value.
    if (text.substr(0, end).ends_with(':') && end < text.size()) end = text.find(' ', end + 1);
    const std::string_view word = text.substr(0, end);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (column > indent && column + 1 + width_of(word) > page_width) {
      lines.append("\n").append(indent, ' ');
      column = indent;
    } else if (column > indent) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += width_of(word);
  }
  return lines + '\n';
}

std::string labelled(std::string_view label, std::string_view text) {
  return "  " + paint(Ink::faint, label) + padding(label, label_width - 1) + " " +
         wrapped(text, label_width + 2);
}

std::string bar(double solid, double shaded, int width) {
  // Any fraction above zero gets at least one cell.
  const auto cells = [width](double fraction) {
    return fraction > 0 ? std::max(1L, std::lround(fraction * width)) : 0;
  };
  std::string text;
  for (long cell = 0; cell < cells(shaded); ++cell) text += cell < cells(solid) ? "█" : "░";
  return paint(Ink::cyan, text);
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string spaces = padding(row[i], widths[i]);
      line.append("  ").append(alignment[i] == '>' ? spaces + row[i] : row[i] + spaces);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text.append(text.empty() ? paint(Ink::faint, line) : line).append("\n");
  }
  return text;
}

std::string with_commas(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

int refuse(const std::string& message) {
  std::fputs(("retry-proxy: " + message + "\n").c_str(), stderr);
  return exit_bad_input;
}

int print_result(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return exit_ok;
  std::perror("retry-proxy: cannot write the result");
  return exit_failed;
}

}  // namespace retry_proxy::cli
