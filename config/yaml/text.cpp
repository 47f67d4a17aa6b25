#include "config/yaml/text.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <utility>

#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, u'\0');
  for (std::size_t i = 0; i < units.size(); ++i) {
    const auto high = static_cast<unsigned char>(bytes[2 * i + (big_endian ? 0 : 1)]);
    const auto low = static_cast<unsigned char>(bytes[2 * i + (big_endian ? 1 : 0)]);
    units[i] = static_cast<char16_t>(high << 8 | low);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

// By the rule of YAML 1.2, section 5.2.
std::string to_utf8(std::string_view bytes) {
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return from_utf16(bytes, true);
    if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return from_utf16(bytes, false);
  }
  return std::string(bytes);
}

std::string_view line_at(std::string_view text, int line) {
  for (; line > 1; --line) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

std::string_view hint_for(std::string_view line) {
  const auto has = [line](std::string_view part) { return line.find(part) != std::string_view::npos; };
  const auto content = trim(line);
  if (content.starts_with('#')) return {};
  if (content.starts_with("```")) return "remove the Markdown fence around the text";
  if (content.starts_with("//") || content.starts_with("/*") || has(" // ")) return "a comment starts with #";
  if (line.find('\t') < line.find_first_not_of(" \t")) return "indent with spaces, not tabs";
  if (has("\xC2\xA0")) return "replace the no-break space on this line or the one before";
  if (has("]:")) return "put quotes around an IPv6 address, as in \"[::1]:8080\"";
  if (has(" *.") || has(" *:"))
    return "put quotes around a value that starts with *, as in \"*.example.com\"";
  if (has("${") && line.find_first_of("[{") < line.find("${")) {
    return "inside {...} or [...], put quotes around a value that holds ${NAME}";
  }
  if (has("\\") && has("\"")) return "use single quotes around a value that holds a backslash";
  return {};
}

}  // namespace

std::string normalize_text(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::size_t size = 0;
  for (std::size_t i = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[size++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[size++] = '\n';
    }
  }
  text.resize(size);
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

Position position_of(std::string_view text, std::size_t offset) {
  const auto before = text.substr(0, offset);
  return {static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(offset - before.rfind('\n'))};
}

std::string_view syntax_hint(std::string_view text, int line) {
  const auto hint = hint_for(line_at(text, line));
  // Many slips are noticed only on the next line.
  return hint.empty() && line > 1 ? hint_for(line_at(text, line - 1)) : hint;
}

std::vector<std::string_view> suspect_starts(std::string_view text, std::size_t most_nodes) {
  constexpr std::size_t far_too_deep = 10'000;
  std::vector<std::string_view> starts;
  std::size_t depth = 0;
  std::size_t separators = 0;
  bool was_too_deep = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '[' || c == '{') ++depth;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (depth == far_too_deep && !std::exchange(was_too_deep, true)) starts.push_back(text.substr(0, i));
    if ((c == ',' || c == ':') && ++separators == most_nodes + most_nodes / 16)
      starts.push_back(text.substr(0, i));
  }
  return starts;
}

}  // namespace retry_proxy::config
