#pragma once

#include <string>
#include <string_view>

#include "config/config.hpp"
#include "config/scalars.hpp"

// Parses addresses and URLs from the file and from flags. Nothing here looks up a name or opens a socket.
namespace retry_proxy::config {

// "8080" (loopback), ":8080" (all interfaces), "host:8080", "[::1]:8080" or "unix:/path".
Parsed<Address> parse_listen_address(std::string_view text);

// "http://user:password@host:3000/base", "https://host", "host:3000" or "unix:/path". The cause of a refusal
// never repeats the text, which may hold a password.
Parsed<Endpoint> parse_endpoint(std::string_view text);

// A name or an IPv4 address, or an IPv6 address in brackets.
bool is_host(std::string_view text);

// Whether the path has a segment "." or "..", also percent-encoded.
bool has_dot_segment(std::string_view path);

}  // namespace retry_proxy::config
