#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policies/time.hpp"

// Gathers what the hop-by-hop fields of one head say, over any number of lines. Nothing here judges it.
namespace retry_proxy::http1 {

// Content-Length and Transfer-Encoding.
struct FramingFields {
  void note_lengths(std::string_view list);
  void note_codings(std::string_view list);
  bool states_length() const { return length || has_bad_length; }

  std::optional<std::uint64_t> length;
  int codings = 0;  // of any kind, empty ones too
  int chunked_codings = 0;
  bool has_bad_length = false;      // one is not a number, or two differ
  bool has_unknown_coding = false;  // neither `chunked` nor one that changes nothing
  bool ends_in_chunked = false;
};

// Connection and Keep-Alive.
struct ConnectionFields {
  void note_options(std::string_view list, bool may_name_fields);
  void note_keep_alive(std::string_view list);

  std::string named_fields;  // a list of the others that are meant for this hop only
  Timeout keep_alive_timeout;
  bool says_close = false;
  bool says_keep_alive = false;
  bool says_upgrade = false;
  bool has_bad_option = false;
};

}  // namespace retry_proxy::http1
