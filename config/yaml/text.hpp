#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/report.hpp"

// What has to be known about a file's characters before and after yaml-cpp parses them.
namespace retry_proxy::config {

// UTF-8 with no byte order mark and "\n" at the end of every line.
std::string normalize_text(std::string_view bytes);

Position position_of(std::string_view text, std::size_t offset);

// The mend for a syntax error on this line, if it shows one of the usual slips; else empty.
std::string_view syntax_hint(std::string_view text, int line);

// yaml-cpp scans a whole [...] or {...} before it reports any of it, at some 250 bytes of memory for each
// byte of
// "[[[[". These are the starts of the text that, by a rough count, break a limit: parsing them first is
// cheap.
std::vector<std::string_view> suspect_starts(std::string_view text, std::size_t most_nodes);

}  // namespace retry_proxy::config
