#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/report.hpp"

// Works on a file's raw text: it prepares the text for yaml-cpp, and explains yaml-cpp's syntax errors. The
// other functions here expect a text that normalize_text has returned.
namespace retry_proxy::config {

// Returns UTF-8 with no byte order mark and "\n" at the end of every line.
std::string normalize_text(std::string_view bytes);

Position position_of(std::string_view text, std::size_t offset);

// Says how to mend a syntax error on this line, or returns "" if it is none of the usual slips.
std::string_view syntax_hint(std::string_view text, int line);

// yaml-cpp scans a whole [...] or {...} before it reports any of it, and each byte of "[[[[" costs it about
// 250 bytes of memory. This returns the prefixes of the text that seem, by a rough count, to break a limit.
// Parsing those first refuses such a file cheaply.
std::vector<std::string_view> suspect_starts(std::string_view text, std::size_t most_nodes);

}  // namespace retry_proxy::config
