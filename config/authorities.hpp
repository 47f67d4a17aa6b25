#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/scalars.hpp"

namespace retry_proxy::config {

// Reads the certificates in a PEM file, and gives each in DER. There is at least one. A refusal is worded to
// follow the file's name, and repeats none of its text.
Parsed<std::vector<std::string>> parse_authorities(std::string_view file);

}  // namespace retry_proxy::config
