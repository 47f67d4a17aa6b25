#pragma once

#include <string>

#include "config/config.hpp"

namespace retry_proxy::cli {

// What `explain` says about the settings that a route's requests share: circuit, endpoints, limits and fleet.
std::string protections_as_text(const config::Route& route, const std::optional<config::Fleet>& fleet);

}  // namespace retry_proxy::cli
