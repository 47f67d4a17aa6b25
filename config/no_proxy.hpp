#pragma once

#include <optional>
#include <string_view>

#include "config/config.hpp"

namespace retry_proxy::config {

// Returns the first entry of a NO_PROXY list that covers the address. No name is looked up, so a network
// covers only a host that is written as an IP address. An entry that makes no sense covers nothing.
std::optional<std::string_view> find_in_no_proxy(std::string_view list, const Address& address);

}  // namespace retry_proxy::config
