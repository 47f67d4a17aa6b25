#include "proxy/http1/hop_fields.hpp"

#include "proxy/http1/syntax.hpp"

namespace retry_proxy::http1 {

void FramingFields::note_lengths(std::string_view list) {
  has_bad_length = has_bad_length || list.ends_with(',');
  do {
    const auto stated = parse_number<std::uint64_t>(next_item(list));
    has_bad_length = has_bad_length || !stated || (length && length != stated);
    length = stated;
  } while (!list.empty());
}

void FramingFields::note_codings(std::string_view list) {
  do {
    const std::string_view coding = next_item(list);
    ++codings;
    ends_in_chunked = iequals(coding, "chunked");
    if (ends_in_chunked) {
      ++chunked_codings;
    } else if (!coding.empty() && !iequals(coding, "identity")) {
      has_unknown_coding = true;
    }
  } while (!list.empty());
}

void ConnectionFields::note_options(std::string_view list, bool may_name_fields) {
  while (!list.empty()) {
    const std::string_view option = next_item(list);
    if (iequals(option, "keep-alive")) {
      says_keep_alive = true;
    } else if (iequals(option, "close")) {
      says_close = true;
    } else if (iequals(option, "upgrade")) {
      says_upgrade = true;
    } else if (!is_token(option)) {
      has_bad_option = has_bad_option || !option.empty();
    } else if (may_name_fields && !is_hop_by_hop(option)) {
      named_fields.append(option).append(",");
    }
  }
}

void ConnectionFields::note_keep_alive(std::string_view list) {
  while (!list.empty()) {
    std::string_view parameter = next_item(list);
    if (!iequals(next_item(parameter, '='), "timeout")) continue;
    if (const auto seconds = parse_number<std::uint16_t>(trim(parameter))) {
      keep_alive_timeout = std::chrono::seconds(*seconds);
    }
  }
}

}  // namespace retry_proxy::http1
