#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policies/time.hpp"

// How the status page's JSON writes times, counts and text from outside.
namespace retry_proxy::status {

// As in the logs: "2026-12-29T13:38:41.020Z".
std::string timestamp(WallTime time);

// "40 ms", "1.2 s", "3 min".
std::string rough_duration(Seconds time);

// "1 request", "2 requests".
std::string counted(std::uint64_t count, std::string_view noun);

// A caller's id is a hash of credentials. Its start tells callers apart and gives away little.
std::string short_id(std::uint64_t caller);

// Percent-encodes every byte that is not printable ASCII, and ends with "..." what is longer than `longest`.
std::string clipped(std::string_view text, std::size_t longest);

}  // namespace retry_proxy::status
