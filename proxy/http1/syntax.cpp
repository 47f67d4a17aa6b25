#include "proxy/http1/syntax.hpp"

#include <array>

namespace retry_proxy::http1 {
namespace {

// An unfinished line is judged again at each read, so only its start is looked at.
constexpr std::size_t judged_start = 32;

constexpr std::array<bool, 256> token_bytes = [] {
  std::array<bool, 256> table{};
  for (int c = '!'; c <= '~'; ++c) table[c] = true;
  for (const char c : std::string_view("\"(),/:;<=>?@[\\]{}")) table[c] = false;
  return table;
}();

bool is_token_byte(char c) { return token_bytes[static_cast<unsigned char>(c)]; }
bool is_hex_digit(char c) { return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'f'); }
bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Removes and returns the bytes at the front that pass the test.
template <bool (*passes)(char)>
std::string_view take_while(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && passes(text[size])) ++size;
  const std::string_view taken(text.data(), size);
  text.remove_prefix(size);
  return taken;
}

bool take_byte(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

bool take_quoted_string(std::string_view& text) {
  if (!take_byte(text, '"')) return false;
  while (!take_byte(text, '"')) {
    take_byte(text, '\\');
    if (text.empty()) return false;
    text.remove_prefix(1);
  }
  return true;
}

// RFC 9112, section 7.1.1.
bool are_chunk_extensions(std::string_view text) {
  while (!text.empty()) {
    take_while<is_blank>(text);
    if (!take_byte(text, ';')) return false;
    take_while<is_blank>(text);
    if (take_while<is_token_byte>(text).empty()) return false;
    std::string_view value = text;
    take_while<is_blank>(value);
    if (!take_byte(value, '=')) continue;
    text = value;
    take_while<is_blank>(text);
    if (take_while<is_token_byte>(text).empty() && !take_quoted_string(text)) return false;
  }
  return true;
}

bool may_follow_chunk_size(std::string_view rest) {
  return rest.empty() || rest.front() == ';' || is_blank(rest.front());
}

FieldLine read_odd_field_line(const Line& line, Strictness strictness) {
  const std::size_t colon = line.text.find(':');
  const bool has_colon = colon != std::string_view::npos;
  const std::string_view name = trim(line.text.substr(0, colon));
  // Some readers would frame the body by such a line, and some would not.
  if (line.had_inner_cr || (has_colon && is_framing_field(name))) return {};
  const bool is_strict = strictness == Strictness::strict;
  if (is_blank(line.text.front())) {
    const std::string_view more = trim(line.text);
    return {more.empty() && is_strict ? FieldLine::malformed : FieldLine::fold, {}, more};
  }
  if (is_strict || !has_colon) return {};
  return {is_token(name) ? FieldLine::field : FieldLine::misnamed, name, trim(line.text.substr(colon + 1))};
}

}  // namespace

bool is_token(std::string_view text) { return !take_while<is_token_byte>(text).empty() && text.empty(); }

bool is_framing_field(std::string_view name) {
  return iequals(name, "Content-Length") || iequals(name, "Transfer-Encoding");
}

std::optional<Version> read_request_line(std::string_view text, RequestHead& request) {
  const std::string_view method = take_while<is_token_byte>(text);
  if (method.empty() || !take_byte(text, ' ')) return std::nullopt;
  const std::string_view target = text.substr(0, text.find(' '));
  const std::string_view version = text.substr(target.size());
  if (target.empty() || target.find('\t') != std::string_view::npos) return std::nullopt;
  const bool is_http11 = version == " HTTP/1.1";
  if (!is_http11 && version != " HTTP/1.0") return std::nullopt;
  request.method = method;
  request.target = target;
  request.version = is_http11 ? "1.1" : "1.0";
  return is_http11 ? Version::http11 : Version::http10;
}

std::optional<Version> read_status_line(std::string_view text, ResponseHead& response) {
  if (!istarts_with(text, "HTTP/")) return std::nullopt;
  text.remove_prefix(5);
  const std::string_view major = take_while<is_digit>(text);
  const std::string_view minor = take_byte(text, '.') ? take_while<is_digit>(text) : "";
  if (major.empty() || take_while<is_blank>(text).empty()) return std::nullopt;
  const std::string_view status = take_while<is_digit>(text);
  if (status.size() != 3 || status.front() == '0') return std::nullopt;
  // IIS adds a substatus, as in "403.1".
  if (take_byte(text, '.')) take_while<is_digit>(text);
  response.status = (status[0] - '0') * 100 + (status[1] - '0') * 10 + (status[2] - '0');
  response.reason = trim(text);
  if (major != "1") return Version::other;
  return minor == "1" ? Version::http11 : (minor == "0" ? Version::http10 : Version::other);
}

bool could_begin_request_line(std::string_view text) {
  text = text.substr(0, judged_start);
  const bool has_method = !take_while<is_token_byte>(text).empty();
  return text.empty() || (has_method && text.front() == ' ');
}

bool could_begin_status_line(std::string_view text) { return istarts_with("HTTP/", text.substr(0, 5)); }

FieldLine read_field_line(const Line& line, Strictness strictness) {
  std::string_view rest = line.text;
  const std::string_view name = take_while<is_token_byte>(rest);
  if (name.empty() || !take_byte(rest, ':') || line.had_controls)
    return read_odd_field_line(line, strictness);
  return {FieldLine::field, name, trim(rest)};
}

std::optional<ChunkLine> read_chunk_line(const Line& line, Strictness strictness) {
  std::string_view rest = line.text;
  const auto size = parse_number<std::uint64_t>(take_while<is_hex_digit>(rest), 16);
  if (!size || !may_follow_chunk_size(rest) || line.had_inner_cr) return std::nullopt;
  if (rest.empty()) return ChunkLine{*size, line.ends_oddly};
  if (strictness == Strictness::lenient)
    return ChunkLine{*size, line.ends_oddly || line.had_controls || !are_chunk_extensions(trim(rest))};
  return are_chunk_extensions(rest) ? std::optional(ChunkLine{*size}) : std::nullopt;
}

bool could_begin_chunk_line(std::string_view text, Strictness strictness) {
  text = text.substr(0, judged_start);
  if (take_while<is_hex_digit>(text).empty()) return text.empty();
  return strictness == Strictness::lenient || may_follow_chunk_size(text);
}

}  // namespace retry_proxy::http1
