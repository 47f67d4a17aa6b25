#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "config/config.hpp"

namespace retry_proxy::config {

// A value, or the cause of its refusal.
template <class Value>
using Parsed = std::variant<Value, std::string>;

// "8080" (loopback), ":8080" (all interfaces), "host:8080", "[::1]:8080" or "unix:/path".
Parsed<Address> parse_listen_address(std::string_view text);

}  // namespace retry_proxy::config
