#include "proxy/routing/path.hpp"

#include <algorithm>
#include <array>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

// Some servers read each of these as the ASCII beside it. They are overlong UTF-8, which lax decoders accept,
// and signs that Unicode normalisation or Windows' code pages fold into ASCII, in UTF-8 and in IIS's escapes.
// clang-format off
constexpr auto lookalikes = std::to_array<std::pair<std::string_view, std::string_view>>({
  {"\xC0\xAE", "."}, {"\xC0\xAF", "/"}, {"\xC1\x9C", "/"}, {"\xC0.", "."}, {"\xC1\x1C", "/"},
  {"\xE0\x80\xAE", "."}, {"\xE0\x80\xAF", "/"}, {"\xE0\x81\x9C", "/"},
  {"\xF0\x80\x80\xAE", "."}, {"\xF0\x80\x80\xAF", "/"},
  {"\xEF\xBC\x8E", "."}, {"\xEF\xBC\x8F", "/"}, {"\xEF\xBC\xBC", "/"},
  {"\xE2\x80\xA4", "."}, {"\xE2\x80\xA5", ".."},
  {"%u002e", "."}, {"%u002f", "/"}, {"%u005c", "/"}, {"%u0025", "%"},
  {"%uff0e", "."}, {"%uff0f", "/"}, {"%uff3c", "/"}, {"%u2215", "/"}, {"%u2216", "/"}});
// clang-format on

bool is_plain(char c) { return c != '%' && static_cast<unsigned char>(c) < 0x80; }

// If the text ends in the spelling of a character, puts the character in its place.
bool decode_end(std::string& text) {
  const auto end = [&text](std::size_t size) {
    return std::string_view(text).substr(text.size() - std::min(size, text.size()));
  };
  if (text.size() >= 3 && end(3).front() == '%') {
    if (const auto byte = parse_number<unsigned char>(end(2), 16)) {
      text.replace(text.size() - 3, 3, 1, static_cast<char>(*byte));
      return true;
    }
  }
  if (std::ranges::all_of(end(6), is_plain)) return false;
  for (const auto& [spelling, meaning] : lookalikes) {
    if (!iequals(end(spelling.size()), spelling)) continue;
    text.replace(text.size() - spelling.size(), spelling.size(), meaning);
    return true;
  }
  return false;
}

// Each server in a chain may decode once more. Decoding as the text grows undoes any depth in linear time.
std::string fully_decoded(std::string_view path) {
  std::string text;
  for (const char c : path) {
    text += c;
    while (decode_end(text)) continue;
  }
  return text;
}

// Java's servers cut a segment at ";", C's at a NUL, and a second parser at "?" or "#". Windows trims spaces,
// and browsers' URL parser removes tabs and line breaks.
bool reads_as_parent(std::string_view segment) {
  constexpr std::string_view cuts(";?#\0", 4);
  segment = segment.substr(0, segment.find_first_of(cuts));
  return segment.find_first_not_of(". \t\r\n") == std::string_view::npos &&
         std::ranges::count(segment, '.') == 2;
}

}  // namespace

bool hides_parent_segment(std::string_view path) {
  if (std::ranges::all_of(path, is_plain) && path.find("..") == std::string_view::npos) return false;
  std::string decoded = fully_decoded(path);
  std::ranges::replace(decoded, '\\', '/');
  for (std::string_view rest = decoded; !rest.empty();) {
    if (reads_as_parent(next_item(rest, '/'))) return true;
  }
  return false;
}

void remove_dot_segments(std::string& target) {
  std::string_view path = std::string_view(target).substr(0, target.find('?'));
  const bool may_have_any =
      path.find("/.") != std::string_view::npos || path.find("/%2") != std::string_view::npos;
  if (!may_have_any || !path.starts_with('/')) return;

  const std::size_t path_size = path.size();
  std::string resolved;
  while (!path.empty()) {
    const std::string_view slash_and_segment = path.substr(0, path.find('/', 1));
    path.remove_prefix(slash_and_segment.size());
    const int dots = dots_in(slash_and_segment.substr(1));
    if (dots == 0) resolved += slash_and_segment;
    if (dots == 2 && !resolved.empty()) resolved.erase(resolved.rfind('/'));
    if (dots != 0 && path.empty()) resolved += '/';
  }
  target.replace(0, path_size, resolved);
}

bool is_under(std::string_view path, std::string_view prefix) {
  return prefix.empty() ||
         (path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/'));
}

}  // namespace retry_proxy
