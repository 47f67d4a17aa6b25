#include "proxy/http1/line_reader.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <utility>

namespace retry_proxy::http1 {
namespace {

bool is_control(char c) { return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7f'; }

// The compiler turns operations on this into the processor's vector instructions.
using Block = unsigned char __attribute__((vector_size(16)));

// Counts the bytes of a block that come before its first control byte or tab.
std::size_t plain_bytes_in_block(const char* bytes) {
  Block block;
  std::memcpy(&block, bytes, sizeof block);
  const auto finds = std::bit_cast<std::array<std::uint64_t, 2>>((block < ' ') | (block == 0x7f));
  const auto bytes_before_find = [](std::uint64_t half) {
    return std::countr_zero(boost::endian::little_to_native(half)) / 8;
  };
  if ((finds[0] | finds[1]) == 0) return sizeof block;
  return finds[0] != 0 ? bytes_before_find(finds[0]) : 8 + bytes_before_find(finds[1]);
}

std::size_t find_control(std::string_view bytes, std::size_t at) {
  for (std::size_t plain = sizeof(Block); plain == sizeof(Block) && at + plain <= bytes.size(); at += plain)
    plain = plain_bytes_in_block(&bytes[at]);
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
  mended_ = line.text;
  std::ranges::replace_if(mended_, is_control, ' ');
  line.text = mended_;
  return line;
}

}  // namespace retry_proxy::http1
