#include "proxy/http2/stream_order.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {
namespace {

// A stream that is reset never ends, so the oldest must be forgotten.
constexpr std::size_t most_unended = 2 * max_concurrent_streams;

}  // namespace

std::optional<StreamOrder::Breach> StreamOrder::take(std::string_view& bytes) {
  while (true) {
    const std::size_t skipped = std::min(bytes_to_skip_, bytes.size());
    bytes_to_skip_ -= skipped;
    bytes.remove_prefix(skipped);
    if (bytes.empty()) return std::nullopt;

    const std::size_t copied = std::min(head_.size() - head_size_, bytes.size());
    std::memcpy(head_.data() + head_size_, bytes.data(), copied);
    bytes.remove_prefix(copied);
    head_size_ += copied;
    if (head_size_ < head_.size()) return std::nullopt;

    head_size_ = 0;
    bytes_to_skip_ = head_[0] << 16 | head_[1] << 8 | head_[2];
    const std::int32_t id = (head_[5] & 0x7f) << 24 | head_[6] << 16 | head_[7] << 8 | head_[8];
    if (const auto breach = judge(head_[3], (head_[4] & NGHTTP2_FLAG_END_STREAM) != 0, id)) return breach;
  }
}

// nghttp2 itself refuses an even id, and any frame but HEADERS on a stream that has not begun.
std::optional<StreamOrder::Breach> StreamOrder::judge(std::uint8_t type, bool ends_stream, std::int32_t id) {
  const bool is_relevant = type == NGHTTP2_DATA || type == NGHTTP2_HEADERS || type == NGHTTP2_RST_STREAM;
  if (!is_relevant || id % 2 == 0 || id <= forgotten_up_to_) return std::nullopt;
  if (id > highest_) {
    if (type == NGHTTP2_HEADERS) open(id, ends_stream);
    return std::nullopt;
  }
  const auto stream = std::ranges::lower_bound(unended_, id, {}, &Unended::id);
  const bool is_listed = stream != unended_.end() && stream->id == id;
  if (type == NGHTTP2_RST_STREAM) {
    if (is_listed) stream->is_reset = true;
    return std::nullopt;
  }
  if (!is_listed) {
    const bool opens_too_low = type == NGHTTP2_HEADERS && id > before_gap_ && id < after_gap_;
    return Breach{id, opens_too_low ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_STREAM_CLOSED, true};
  }
  // A client's cancel may overtake its own upload, which should not cost it its other streams.
  if (std::exchange(stream->is_reset, false)) return Breach{id, NGHTTP2_STREAM_CLOSED, false};
  if (ends_stream) unended_.erase(stream);
  return std::nullopt;
}

void StreamOrder::open(std::int32_t id, bool is_ended) {
  if (id - 2 > highest_) {
    before_gap_ = highest_;
    after_gap_ = id;
  }
  highest_ = id;
  if (is_ended) return;
  if (unended_.size() == most_unended) {
    forgotten_up_to_ = unended_.front().id;
    unended_.erase(unended_.begin());
  }
  unended_.push_back({id});
}

}  // namespace retry_proxy::http2
