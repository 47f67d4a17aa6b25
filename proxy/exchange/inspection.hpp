#pragma once

#include <optional>
#include <string>

#include "proxy/message/head.hpp"

// What patterns see of a response's body.
namespace retry_proxy {

inline constexpr std::size_t inspected_size = 64 << 10;

// The start of a body, with gzip or deflate undone as far as these bytes go. Empty for any other coding.
std::string decoded_start(const ResponseHead& head, std::string_view bytes, bool is_decoded = false);

// For server-sent events or JSON lines: where the first event ends, once it has.
std::optional<std::size_t> first_event_end(const ResponseHead& head, std::string_view text);

}  // namespace retry_proxy
