#pragma once

#include "proxy/cli/rehearsal/cast.hpp"

namespace retry_proxy::cli {

// The YAML to merge into a route of this file, to take it from the one policy to the other.
std::string patch_of(const config::Config& config, const config::Route& route,
                     const simulation::Contender& before, const simulation::Contender& after);

// Sentences on what the step from the one policy to the other gives up, which its figures do not show.
std::string costs_of(const simulation::Contender& before, const simulation::Contender& after);

}  // namespace retry_proxy::cli
