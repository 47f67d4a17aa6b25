#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace retry_proxy::http2 {

// Finds the DATA and HEADERS frames that a client sends on a stream that it has itself ended, reset or
// skipped. nghttp2 drops those in silence, and has no callback for such DATA. Only the client's own frames
// count here, so one that crosses a reset of ours is never a breach.
class StreamOrder {
 public:
  struct Breach {
    std::int32_t stream;
    std::uint32_t error;
    bool ends_connection;
  };

  // Takes the connection's next bytes off the front of `bytes`. It stops after the head of a frame that is a
  // breach.
  std::optional<Breach> take(std::string_view& bytes);

 private:
  struct Unended {
    std::int32_t id;
    bool is_reset = false;  // by the client, which has not been told off for a later frame
  };

  std::optional<Breach> judge(std::uint8_t type, bool ends_stream, std::int32_t id);
  void open(std::int32_t id, bool is_ended);

  static constexpr std::size_t preface_size = 24;

  // In order of id. A stream that is not listed has ended or was skipped, unless it is forgotten.
  std::vector<Unended> unended_;
  std::int32_t forgotten_up_to_ = 0;
  std::int32_t highest_ = -1;
  // The ids between these two are the last that the client skipped.
  std::int32_t before_gap_ = 0;
  std::int32_t after_gap_ = 0;
  std::size_t bytes_to_skip_ = preface_size;
  std::array<std::uint8_t, 9> head_{};
  std::size_t head_size_ = 0;
};

}  // namespace retry_proxy::http2
