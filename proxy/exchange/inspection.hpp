#pragma once

#include <optional>
#include <string>

#include "proxy/exchange/event_splitter.hpp"
#include "proxy/exchange/inflater.hpp"
#include "proxy/message/head.hpp"

// What patterns see of a response's body.
namespace retry_proxy {

inline constexpr std::size_t inspected_size = 64 << 10;

// Empty for a coding that cannot be undone.
std::optional<Coding> coding_of(const ResponseHead& head);
// Empty for a response that is not an event stream.
std::optional<EventFormat> event_format_of(const ResponseHead& head);

// The start of a body, with gzip or deflate undone as far as these bytes go. Empty for any other coding.
std::string decoded_start(const ResponseHead& head, std::string_view bytes, bool is_decoded = false);

// For server-sent events or JSON lines: where the first event ends, once it has.
std::optional<std::size_t> first_event_end(const ResponseHead& head, std::string_view text);

// Whether the body so far is only whitespace, which a server sends to keep its client waiting.
bool is_padding(const ResponseHead& head, std::string_view bytes);

}  // namespace retry_proxy
