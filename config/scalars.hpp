#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "config/config.hpp"

// Parses single values as people type them, in the file or in a flag. These functions know nothing of YAML
// and report nothing.
namespace retry_proxy::config {

// The most bytes in a configuration, in a file that it names, or in a value with its variables expanded.
inline constexpr std::size_t largest_file = 8 << 20;

// A value, or the reason why it was refused.
template <class Result>
using Parsed = std::variant<Result, std::string>;

// Reads a finite decimal number: "010" is 10, and "1_000" and "+1e3" are 1000.
std::optional<double> parse_typed_number(std::string_view text);
std::optional<bool> parse_boolean(std::string_view text);

inline constexpr std::uint64_t largest_size = 1ULL << 50;
// Reads "64KiB", "1.5 MB" or a number of bytes, up to largest_size.
std::optional<std::uint64_t> parse_size(std::string_view text);
// Writes a size that parse_size reads back exactly.
std::string format_size(std::uint64_t bytes);

// Reads "20/s", "100/10s", "20r/s", "20 per second" or "500 rpm". Gives nothing for text that is no rate at
// all, and a refusal for a rate that is out of range.
std::optional<Parsed<Rate>> parse_rate(std::string_view text);
// Writes a rate that parse_rate reads back exactly.
std::string format_rate(const Rate& rate);

// Compares without regard to letter case, "-" and "_", so "ServerError" is a spelling of "server_error".
bool is_spelling_of(std::string_view text, std::string_view name);

// Whether the text may be a header's name or a method.
bool is_token(std::string_view text);
bool is_utf8(std::string_view text);

using Environment = std::function<std::optional<std::string>(const std::string& name)>;
// Wraps the text, so that Parsed can tell it from a refusal.
struct Expanded {
  std::string text;
};
// Fills in ${NAME} and ${NAME:-default}. What the environment gives is not expanded again.
Parsed<Expanded> expand_variables(std::string_view text, const Environment& environment);

// The rest is defined in address.cpp. None of it looks up a name or opens a socket.

// Reads "8080" (loopback), ":8080" (all interfaces), "host:8080", "[::1]:8080" or "unix:/path".
Parsed<Address> parse_listen_address(std::string_view text);

// Reads "/path" or "unix:/path". It refuses what was more likely meant as a port or a switch.
Parsed<Address> parse_socket_path(std::string_view text);

// Reads "http://user:password@host:3000/base", "https://host", "host:3000" or "unix:/path". The cause of a
// refusal never repeats the text, which may hold a password.
Parsed<Endpoint> parse_endpoint(std::string_view text);

// Reads "http://user:password@host:3128", with or without the scheme. The cause of a refusal never repeats
// the text.
Parsed<EgressProxy> parse_egress_proxy(std::string_view text);

// Reads "redis://user:password@host:6379/0", or the same with rediss, valkey or valkeys. The cause of a
// refusal never repeats the text.
Parsed<Store> parse_store(std::string_view text);

// Whether the text is a name, an IPv4 address, or an IPv6 address in brackets.
bool is_host(std::string_view text);

// Whether the path has a segment "." or "..", also percent-encoded.
bool has_dot_segment(std::string_view path);

}  // namespace retry_proxy::config
