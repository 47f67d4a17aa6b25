#include "tests/codecs/http2_peer.hpp"

#include <doctest/doctest.h>

#include "policies/text.hpp"

namespace retry_proxy::testing {
namespace {

constexpr std::size_t frame_head_size = 9;
constexpr std::size_t largest_payload = 16 << 10;

std::string big_endian(std::size_t number, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

std::uint32_t number_in(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

std::uint8_t* raw(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

std::string_view take_payload(std::string_view& bytes) {
  const std::string_view payload = bytes.substr(0, largest_payload);
  bytes.remove_prefix(payload.size());
  return payload;
}

}  // namespace

Http2Peer::Http2Peer(FakeLoop& loop) : loop_(loop) {
  nghttp2_hd_deflate_new(&encoder_, NGHTTP2_DEFAULT_HEADER_TABLE_SIZE);
  nghttp2_hd_inflate_new(&decoder_);
}

Http2Peer::~Http2Peer() {
  nghttp2_hd_deflate_del(encoder_);
  nghttp2_hd_inflate_del(decoder_);
}

void Http2Peer::settle() {
  std::size_t before = 0;
  do {
    before = line.received.size();
    if (splits_) line.accept_only(piece_size());
    loop_.settle();
  } while (line.received.size() > before);

  std::string_view rest = line.received;
  if (rest.starts_with(NGHTTP2_CLIENT_MAGIC)) rest.remove_prefix(NGHTTP2_CLIENT_MAGIC_LEN);
  while (rest.size() >= frame_head_size) {
    const std::size_t size = number_in(rest.substr(0, 3));
    if (rest.size() < frame_head_size + size) break;
    const auto id = static_cast<std::int32_t>(number_in(rest.substr(5, 4)));
    take_frame(rest[3], rest[4], streams[id], rest.substr(frame_head_size, size));
    rest.remove_prefix(frame_head_size + size);
  }
  line.received = std::string(rest);
}

void Http2Peer::advance(Duration duration) {
  loop_.advance(duration);
  settle();
}

void Http2Peer::take_frame(std::uint8_t type, std::uint8_t flags, Stream& stream, std::string_view payload) {
  if (type == NGHTTP2_DATA || type == NGHTTP2_HEADERS) {
    REQUIRE_FALSE(stream.ended);
    stream.ended = (flags & NGHTTP2_FLAG_END_STREAM) != 0;
  }
  switch (type) {
    case NGHTTP2_DATA: stream.body += payload; break;
    case NGHTTP2_HEADERS:
    case NGHTTP2_CONTINUATION:
      header_block_ += payload;
      if ((flags & NGHTTP2_FLAG_END_HEADERS) != 0)
        stream.heads.push_back(decode(std::exchange(header_block_, {})));
      break;
    case NGHTTP2_RST_STREAM: stream.reset = stream.reset.value_or(number_in(payload)); break;
    case NGHTTP2_WINDOW_UPDATE: stream.credit += number_in(payload); break;
    case NGHTTP2_GOAWAY:
      goaways.push_back({number_in(payload.substr(0, 4)), number_in(payload.substr(4, 4))});
      break;
    case NGHTTP2_SETTINGS:
      if ((flags & NGHTTP2_FLAG_ACK) == 0) ++settings_frames;
      for (; !payload.empty(); payload.remove_prefix(6))
        settings[number_in(payload.substr(0, 2))] = number_in(payload.substr(2, 4));
      break;
    default: break;
  }
}

FieldText Http2Peer::decode(std::string_view block) {
  FieldText text;
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const ssize_t taken = nghttp2_hd_inflate_hd2(decoder_, &field, &flags, raw(block), block.size(), 1);
    REQUIRE(taken >= 0);
    block.remove_prefix(taken);
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
    text.append(field.name, field.name + field.namelen).append(": ");
    text.append(field.value, field.value + field.valuelen).append("\n");
  }
  nghttp2_hd_inflate_end_headers(decoder_);
  return text;
}

void Http2Peer::send_bytes(std::string_view bytes) {
  if (recording_) return void(*recording_ += bytes);
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, splits_ ? piece_size() : bytes.size());
    bytes.remove_prefix(piece.size());
    line.send(piece);
    settle();
  }
}

void Http2Peer::send_frame(std::uint8_t type, std::uint8_t flags, std::int32_t id, std::string_view payload) {
  send_bytes(big_endian(payload.size(), 3) + big_endian(type, 1) + big_endian(flags, 1) + big_endian(id, 4) +
             std::string(payload));
}

void Http2Peer::send_fields(std::int32_t id, std::string_view fields, Then then) {
  std::vector<nghttp2_nv> list;
  while (!fields.empty()) {
    const std::string_view field = next_item(fields, '\n');
    const std::string_view name = field.substr(0, field.find(": "));
    const std::string_view value = field.substr(name.size() + 2);
    list.push_back({raw(name), raw(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  std::string block(nghttp2_hd_deflate_bound(encoder_, list.data(), list.size()), '\0');
  block.resize(nghttp2_hd_deflate_hd(encoder_, raw(block), block.size(), list.data(), list.size()));

  std::uint8_t type = NGHTTP2_HEADERS;
  std::uint8_t flags = then == Then::end ? NGHTTP2_FLAG_END_STREAM : 0;
  for (std::string_view rest = block; !rest.empty(); type = NGHTTP2_CONTINUATION, flags = 0) {
    const std::string_view payload = take_payload(rest);
    if (rest.empty()) flags |= NGHTTP2_FLAG_END_HEADERS;
    send_frame(type, flags, id, payload);
  }
}

void Http2Peer::send_data(std::int32_t id, std::string_view bytes, Then then) {
  do {
    const std::string_view payload = take_payload(bytes);
    send_frame(NGHTTP2_DATA, bytes.empty() && then == Then::end ? NGHTTP2_FLAG_END_STREAM : 0, id, payload);
  } while (!bytes.empty());
}

void Http2Peer::send_setting(std::uint16_t setting, std::uint32_t value) {
  send_frame(NGHTTP2_SETTINGS, 0, 0, big_endian(setting, 2) + big_endian(value, 4));
}

void Http2Peer::give_credit(std::int32_t id, std::uint32_t bytes) {
  send_frame(NGHTTP2_WINDOW_UPDATE, 0, id, big_endian(bytes, 4));
}

void Http2Peer::reset(std::int32_t id, std::uint32_t error) {
  send_frame(NGHTTP2_RST_STREAM, 0, id, big_endian(error, 4));
}

void Http2Peer::go_away(std::int32_t last_stream) {
  send_frame(NGHTTP2_GOAWAY, 0, 0, big_endian(last_stream, 4) + big_endian(NGHTTP2_NO_ERROR, 4));
}

void Http2Peer::close(IoStatus how) {
  line.close(how);
  settle();
}

std::string Http2Peer::record(const std::function<void()>& calls) {
  recording_.emplace();
  calls();
  return *std::exchange(recording_, std::nullopt);
}

void Http2Peer::split_bytes(std::uint32_t seed) { splits_.emplace(seed); }

// Small sizes are as likely as large ones, so that frames are also split inside their first nine bytes.
std::size_t Http2Peer::piece_size() { return 1 + splits_->below(std::uint64_t{1} << splits_->below(14)); }

}  // namespace retry_proxy::testing
