#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace retry_proxy {

// Finds where the messages of a gRPC or gRPC-Web body end. Of their bytes it keeps only gRPC-Web's trailers.
class GrpcScanner {
 public:
  // A larger message is passed on as it comes.
  static constexpr std::uint32_t most_held = 64 << 10;

  explicit GrpcScanner(bool is_base64) : is_base64_(is_base64) {}

  // Takes the body's next bytes, and returns how many of them are ready to be passed on. The rest begin a
  // message, and are ready as soon as any later byte is.
  std::size_t scan(std::string_view bytes) { return is_base64_ ? scan_base64(bytes) : scan_binary(bytes); }
  // Whether another message could follow the bytes that are ready.
  bool is_between_messages() const { return !is_lost_ && !is_partly_ready_; }
  // Whether all of gRPC-Web's trailers are ready.
  bool has_seen_trailers() const { return has_seen_trailers_; }
  // The status in those trailers.
  std::optional<int> web_status() const;

 private:
  std::size_t scan_binary(std::string_view bytes);
  std::size_t scan_base64(std::string_view text);
  void take_prefix_byte(std::uint8_t byte);

  std::string trailers_;
  std::uint32_t length_ = 0;  // of the present message
  std::uint32_t seen_ = 0;    // of that length
  std::uint32_t group_ = 0;   // the bits of up to four base64 characters
  int group_size_ = 0;
  int padding_ = 0;
  int prefix_seen_ = 0;
  bool is_base64_;
  bool is_in_trailers_ = false;
  bool has_seen_trailers_ = false;
  bool is_partly_ready_ = false;
  bool is_lost_ = false;  // the body is not made of messages, so all of it is ready
};

}  // namespace retry_proxy
