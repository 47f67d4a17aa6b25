#include "proxy/exchange/inflater.hpp"

#include <utility>

#define ZLIB_CONST
#include <zlib.h>

namespace retry_proxy {

void Inflater::Closer::operator()(z_stream* stream) const {
  inflateEnd(stream);
  delete stream;
}

void Inflater::open(unsigned char first_byte) {
  constexpr int zlib_or_gzip = 32 + MAX_WBITS;
  constexpr int raw_deflate = -MAX_WBITS;
  // Many servers leave out the wrapper that "deflate" calls for. No encoder begins raw data as a wrapper
  // begins.
  const bool is_wrapped = coding_ == Coding::gzip || first_byte == 0x1f || (first_byte & 0x0f) == Z_DEFLATED;
  stream_.reset(new z_stream{});
  is_corrupt_ = inflateInit2(stream_.get(), is_wrapped ? zlib_or_gzip : raw_deflate) != Z_OK;
}

std::string_view Inflater::next(std::string_view& input, std::span<char> buffer) {
  if (coding_ == Coding::identity) return std::exchange(input, {});
  if (!stream_ && !input.empty()) open(static_cast<unsigned char>(input.front()));
  // With no input left, zlib may still hold text for which the last buffer had no room.
  while (!is_corrupt_ && (is_unfinished_ || !input.empty())) {
    stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_->avail_in = static_cast<uInt>(input.size());
    stream_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_->avail_out = static_cast<uInt>(buffer.size());
    const int result = inflate(stream_.get(), Z_SYNC_FLUSH);
    input.remove_prefix(input.size() - stream_->avail_in);
    is_unfinished_ = result != Z_STREAM_END;
    is_corrupt_ = is_unfinished_ && result != Z_OK && result != Z_BUF_ERROR;
    // A gzip body may be a series of members, such as one for each event.
    if (!is_unfinished_) inflateReset(stream_.get());
    const std::size_t size = buffer.size() - stream_->avail_out;
    if (size > 0 || input.empty()) return {buffer.data(), size};
  }
  return {};
}

}  // namespace retry_proxy
