#pragma once

#include <nghttp2/nghttp2.h>

#include <map>
#include <optional>
#include <vector>

#include "policies/random.hpp"
#include "proxy/net/wire.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {

// Fields are written as "name: value\n" for each.
using FieldText = std::string;

enum class Then : std::uint8_t { more, end };

// The other end of the codec's connection. It writes and reads frames itself, and takes only HPACK from
// nghttp2, so it sends nothing that a test did not ask for: no acknowledgement, and no credit.
// Every call that sends also runs the loop until it settles.
class Http2Peer {
 public:
  // What the codec has sent on one stream. Stream 0 is the connection.
  struct Stream {
    std::vector<FieldText> heads;  // and trailers
    std::string body;
    bool ended = false;
    std::optional<std::uint32_t> reset;
    std::size_t credit = 0;  // the sum of its WINDOW_UPDATE frames
  };
  struct Goaway {
    std::uint32_t last_stream;
    std::uint32_t error;
    bool operator==(const Goaway&) const = default;
  };

  explicit Http2Peer(FakeLoop& loop);
  Http2Peer(const Http2Peer&) = delete;
  ~Http2Peer();

  std::unique_ptr<Wire> make_wire() { return std::make_unique<Wire>(std::make_unique<FakeTransport>(line)); }
  // Runs the loop, and takes in what the codec has sent.
  void settle();
  void advance(Duration duration);

  void send_bytes(std::string_view bytes);
  void send_frame(std::uint8_t type, std::uint8_t flags, std::int32_t id, std::string_view payload);
  void send_fields(std::int32_t id, std::string_view fields, Then then);
  void send_data(std::int32_t id, std::string_view bytes, Then then = Then::more);
  void send_setting(std::uint16_t setting, std::uint32_t value);
  void acknowledge_settings() { send_frame(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, ""); }
  void give_credit(std::int32_t id, std::uint32_t bytes);
  void reset(std::int32_t id, std::uint32_t error);
  void go_away(std::int32_t last_stream);
  void close(IoStatus how);

  // Returns the bytes that these calls would send, and sends none.
  std::string record(const std::function<void()>& calls);
  // From now on, bytes pass in both directions in pieces of random size.
  void split_bytes(std::uint32_t seed);

  FarEnd line;
  std::map<std::int32_t, Stream> streams;
  std::vector<Goaway> goaways;
  std::map<std::uint32_t, std::uint32_t> settings;
  int settings_frames = 0;

 private:
  std::size_t piece_size();
  void take_frame(std::uint8_t type, std::uint8_t flags, Stream& stream, std::string_view payload);
  FieldText decode(std::string_view block);

  FakeLoop& loop_;
  nghttp2_hd_deflater* encoder_ = nullptr;
  nghttp2_hd_inflater* decoder_ = nullptr;
  std::string header_block_;
  std::optional<std::string> recording_;
  std::optional<Random> splits_;
};

}  // namespace retry_proxy::testing
