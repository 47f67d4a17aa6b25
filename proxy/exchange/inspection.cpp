#include "proxy/exchange/inspection.hpp"

#define ZLIB_CONST
#include <zlib.h>

namespace retry_proxy {
namespace {

constexpr int zlib_or_gzip = 32 + MAX_WBITS;
constexpr int raw_deflate = -MAX_WBITS;

std::string inflated(std::string_view bytes, int format) {
  std::string text(inspected_size, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size()),
                  .next_out = reinterpret_cast<Bytef*>(text.data()),
                  .avail_out = inspected_size};
  if (inflateInit2(&stream, format) != Z_OK) return {};
  inflate(&stream, Z_SYNC_FLUSH);
  text.resize(stream.total_out);
  inflateEnd(&stream);
  return text;
}

// Comments and blocks without data, which servers send to keep a stream open, are not events.
std::optional<std::size_t> first_server_sent_event_end(std::string_view text) {
  bool has_data = false;
  for (std::size_t start = 0, end = 0; (end = text.find_first_of("\r\n", start)) != std::string_view::npos;) {
    if (end == start && has_data) return end;
    has_data = has_data || text.substr(start).starts_with("data");
    start = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return std::nullopt;
}

}  // namespace

std::string decoded_start(const ResponseHead& head, std::string_view bytes, bool is_decoded) {
  const std::string coding = to_lower(head.fields.find("Content-Encoding").value_or("identity"));
  if (coding != "identity" && coding != "gzip" && coding != "x-gzip" && coding != "deflate") return {};
  if (coding == "identity" || is_decoded) return std::string(bytes.substr(0, inspected_size));
  std::string text = inflated(bytes, zlib_or_gzip);
  // Many servers leave out the wrapper that "deflate" calls for.
  return text.empty() && coding == "deflate" ? inflated(bytes, raw_deflate) : text;
}

std::optional<std::size_t> first_event_end(const ResponseHead& head, std::string_view text) {
  const std::string type = to_lower(media_type(head.fields));
  if (type == "text/event-stream") return first_server_sent_event_end(text);
  const bool has_lines = type.ends_with("ndjson") || type.ends_with("jsonl") || type.ends_with("jsonlines") ||
                         type.ends_with("json-seq") || type.ends_with("stream+json");
  const std::size_t end =
      has_lines ? text.find('\n', text.find_first_not_of("\r\n")) : std::string_view::npos;
  return end == std::string_view::npos ? std::nullopt : std::optional(end);
}

}  // namespace retry_proxy
