#include "proxy/exchange/inspection.hpp"

#include <array>

namespace retry_proxy {

std::optional<Coding> coding_of(const ResponseHead& head) {
  const std::string_view name = head.fields.find("Content-Encoding").value_or("identity");
  if (iequals(name, "identity")) return Coding::identity;
  if (iequals(name, "gzip") || iequals(name, "x-gzip")) return Coding::gzip;
  return iequals(name, "deflate") ? std::optional(Coding::deflate) : std::nullopt;
}

std::optional<EventFormat> event_format_of(const ResponseHead& head) {
  const std::string type = to_lower(media_type(head.fields));
  if (type == "text/event-stream") return EventFormat::server_sent;
  const bool has_lines = type.ends_with("ndjson") || type.ends_with("jsonl") || type.ends_with("jsonlines") ||
                         type.ends_with("json-seq") || type.ends_with("stream+json");
  return has_lines ? std::optional(EventFormat::json_lines) : std::nullopt;
}

std::string decoded_start(const ResponseHead& head, std::string_view bytes, bool is_decoded) {
  const std::optional<Coding> coding = coding_of(head);
  if (!coding) return {};
  Inflater inflater(is_decoded ? Coding::identity : *coding);
  std::array<char, 4 << 10> buffer;
  std::string text;
  while (text.size() < inspected_size) {
    const std::string_view more = inflater.next(bytes, buffer);
    if (more.empty()) break;
    text.append(more.substr(0, inspected_size - text.size()));
  }
  return text;
}

std::optional<std::size_t> first_event_end(const ResponseHead& head, std::string_view text) {
  const std::optional<EventFormat> format = event_format_of(head);
  if (!format) return std::nullopt;
  EventSplitter splitter(*format);
  for (std::string_view rest = text; !rest.empty();) {
    // Servers send blocks without data to keep a stream open.
    const std::optional<Event> event = splitter.next(rest);
    if (event && event->data) return text.size() - rest.size() - 1;
  }
  return std::nullopt;
}

bool is_padding(const ResponseHead& head, std::string_view bytes) {
  // S3 pads a slow copy too, but its XML may still end in the very error that a pattern is there to catch.
  const std::string type = to_lower(media_type(head.fields));
  if (type.empty() || type.ends_with("xml")) return false;
  const std::string text = decoded_start(head, bytes);
  return !text.empty() && text.find_first_not_of(" \t\r\n") == std::string::npos;
}

}  // namespace retry_proxy
