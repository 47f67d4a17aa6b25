#pragma once

#include <optional>
#include <string>
#include <vector>

// Decides which thing of a new configuration is which of the old.
namespace retry_proxy {

// What a thing is known by: first all that makes it the same, then whatever else would do.
using Keys = std::vector<std::string>;

// For each new thing, the old one that it inherits from, if any. Every first key is tried before any second,
// and those before the rest.
std::vector<std::optional<std::size_t>> pair_up(const std::vector<Keys>& olds, const std::vector<Keys>& news);

}  // namespace retry_proxy
