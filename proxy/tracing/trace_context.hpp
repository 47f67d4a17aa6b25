#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/message/fields.hpp"

// Reads the two headers of W3C Trace Context.
namespace retry_proxy::tracing {

inline constexpr std::string_view parent_header = "traceparent";
inline constexpr std::string_view state_header = "tracestate";

// The ids are in lower-case hex, and point into the header.
struct TraceParent {
  std::string_view trace_id;
  std::string_view span_id;
  std::uint8_t flags = 0;  // only `sampled` and `random`, as no other may be passed on

  bool is_sampled() const { return (flags & 1) != 0; }
};

// A later version than 00 is read as far as 00 goes.
std::optional<TraceParent> parse_traceparent(std::string_view text);
// Gives nothing for a request with two, since neither can be trusted.
std::optional<TraceParent> trace_parent_of(const Fields& fields);

// Returns the members of all tracestate headers that fit in 512 bytes, or "" if the list is not valid.
std::string trace_state_of(const Fields& fields);

}  // namespace retry_proxy::tracing
