#pragma once

#include "proxy/cli/rehearsal/cast.hpp"

namespace retry_proxy::cli {

// The YAML to merge into a route of this file, to take it from the one policy to the other.
std::string patch_of(const config::Config& config, const config::Route& route,
                     const simulation::Contender& before, const simulation::Contender& after);

}  // namespace retry_proxy::cli
