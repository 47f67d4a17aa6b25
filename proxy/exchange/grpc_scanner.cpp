#include "proxy/exchange/grpc_scanner.hpp"

#include <algorithm>
#include <array>

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

// A byte of flags, and then four of length.
constexpr int message_prefix_size = 5;
constexpr std::uint8_t compressed_flag = 0x01;
constexpr std::uint8_t trailers_flag = 0x80;
constexpr std::uint32_t not_base64 = 64;

std::uint32_t base64_value(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  return c == '+' ? 62 : (c == '/' ? 63 : not_base64);
}

}  // namespace

void GrpcScanner::take_prefix_byte(std::uint8_t byte) {
  if (prefix_seen_++ > 0) {
    length_ = length_ << 8 | byte;
    return;
  }
  length_ = seen_ = 0;
  is_in_trailers_ = (byte & trailers_flag) != 0;
  is_lost_ = (byte & ~(compressed_flag | trailers_flag)) != 0;
}

std::size_t GrpcScanner::scan_binary(std::string_view bytes) {
  std::size_t ready = 0;
  for (std::size_t at = 0; at < bytes.size() && !is_lost_;) {
    if (prefix_seen_ < message_prefix_size) {
      take_prefix_byte(static_cast<std::uint8_t>(bytes[at++]));
      if (prefix_seen_ < message_prefix_size) continue;
    }
    const std::size_t taken = std::min<std::size_t>(length_ - seen_, bytes.size() - at);
    if (is_in_trailers_ && trailers_.size() + taken <= most_held) trailers_ += bytes.substr(at, taken);
    at += taken;
    seen_ += static_cast<std::uint32_t>(taken);
    if (seen_ < length_ && length_ <= most_held) break;
    ready = at;
    is_partly_ready_ = seen_ < length_;
    if (is_partly_ready_) break;
    prefix_seen_ = 0;
    has_seen_trailers_ = has_seen_trailers_ || is_in_trailers_;
  }
  return is_lost_ ? bytes.size() : ready;
}

std::optional<int> GrpcScanner::web_status() const {
  if (!has_seen_trailers_) return std::nullopt;
  for (std::string_view lines = trailers_; !lines.empty();) {
    std::string_view line = next_item(lines, '\n');
    if (iequals(next_item(line, ':'), "grpc-status")) return parse_grpc_status(next_item(line, '\r'));
  }
  return grpc_unknown;
}

// A server pads wherever it flushes, so each group of four characters is decoded by itself.
std::size_t GrpcScanner::scan_base64(std::string_view text) {
  std::size_t ready = 0;
  for (std::size_t at = 0; at < text.size() && !is_lost_; ++at) {
    const bool is_padding = text[at] == '=';
    const auto value = is_padding ? 0 : base64_value(text[at]);
    is_lost_ = is_padding ? group_size_ < 2 : value == not_base64 || padding_ > 0;
    group_ = group_ << 6 | value;
    padding_ += is_padding ? 1 : 0;
    if (++group_size_ < 4) continue;

    const std::array decoded{static_cast<char>(group_ >> 16), static_cast<char>(group_ >> 8),
                             static_cast<char>(group_)};
    const std::size_t size = decoded.size() - padding_;
    group_size_ = padding_ = 0;
    const std::size_t decoded_ready = scan_binary({decoded.data(), size});
    if (decoded_ready == 0) continue;
    // A message that is whole must not wait, even if its last group begins the next one.
    ready = at + 1;
    is_partly_ready_ = is_partly_ready_ || decoded_ready < size;
  }
  return is_lost_ ? text.size() : ready;
}

}  // namespace retry_proxy
