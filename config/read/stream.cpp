#include "config/read/blocks.hpp"

// The keys under retry_config.stream.
namespace retry_proxy::config {
namespace {

// clang-format off
const Table<StreamSettings> stream_keys{"stream", "under retry_config.stream", {
  {"content", &StreamSettings::content, type::optional(type::pattern, "off"),
   "An RE2 expression for the events that carry content. Without it, any event but an error does."},
  {"error", &StreamSettings::error, type::optional(type::pattern, "off"),
   "An RE2 expression for error events. Without it: one named error, or JSON with a top-level error."},
  {"timeout", &StreamSettings::timeout, type::timeout, "From the response's head to the first content."}}};
// clang-format on

}  // namespace

Type<std::optional<StreamSettings>> stream_type() { return type::block_or_off(stream_keys, Bare::switches); }

}  // namespace retry_proxy::config
