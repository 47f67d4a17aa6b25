#include "proxy/http1/line_reader.hpp"

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <utility>

namespace retry_proxy::http1 {
namespace {

bool is_control(char c) { return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7f'; }

// Tests eight bytes at once, and counts those before the first that is a control byte or a tab.
std::size_t plain_bytes_in_word(const char* bytes) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  // A borrow may mark bytes above a true find, so the first byte must be the lowest.
  const std::uint64_t word = boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes));
  const std::uint64_t under_space = word - each_byte * ' ';
  const std::uint64_t at_delete = (word ^ (each_byte * 0x7f)) - each_byte;
  return std::countr_zero((under_space | at_delete) & ~word & (each_byte * 0x80)) / 8;
}

std::size_t find_control(std::string_view bytes, std::size_t at) {
  for (std::size_t plain = 8; plain == 8 && at + 8 <= bytes.size(); at += plain)
    plain = plain_bytes_in_word(&bytes[at]);
  while (at < bytes.size() && !is_control(bytes[at])) ++at;
  return at;
}

}  // namespace

Line LineReader::next(ByteQueue& input) {
  const std::string_view bytes = input.view().substr(0, room_);
  std::size_t at = scanned_;
  for (; (at = find_control(bytes, at)) < bytes.size(); ++at) {
    if (bytes[at] == '\r' && at + 1 == bytes.size()) break;
    if (bytes[at] == '\r' && bytes[at + 1] == '\n') return take(input, at, 2);
    if (strictness_ == Strictness::strict || bytes[at] == '\0') return {.kind = Line::malformed};
    if (bytes[at] == '\n') return take(input, at, 1);
    saw_control_ = true;
  }
  scanned_ = at;
  return {bytes.substr(0, at), bytes.size() == room_ ? Line::too_long : Line::unfinished};
}

Line LineReader::take(ByteQueue& input, std::size_t size, std::size_t ending_size) {
  room_ -= size + ending_size;
  scanned_ = 0;
  const Line line{.text = {input.take(size + ending_size).data(), size}, .ends_oddly = ending_size == 1};
  return std::exchange(saw_control_, false) ? mend(line) : line;
}

Line LineReader::mend(Line line) {
  // A server that writes "\r\n" to a stream in text mode sends two CRs.
  for (; line.text.ends_with('\r'); line.ends_oddly = true) line.text.remove_suffix(1);
  // Readers disagree on whether this is the blank line that ends a head.
  if (line.text.empty()) return {.kind = Line::malformed};
  line.had_controls = std::ranges::any_of(line.text, is_control);
  line.had_inner_cr = line.text.find('\r') != std::string_view::npos;
  std::string& mended = mended_.edit();
  mended = line.text;
  std::ranges::replace_if(mended, is_control, ' ');
  line.text = mended;
  return line;
}

}  // namespace retry_proxy::http1
