#pragma once

#include "proxy/cli/commands.hpp"
#include "proxy/cli/rehearsal/scenarios.hpp"

namespace retry_proxy::cli {

// What the flags of `simulate` ask to be played: one scenario, or all of them in a rehearsal.
struct Programme {
  Conditions conditions;
  std::vector<Scenario> scenarios;
};

config::Parsed<Programme> read_programme(const SimulateArguments& arguments);

}  // namespace retry_proxy::cli
