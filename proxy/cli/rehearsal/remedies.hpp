#pragma once

#include <span>

#include "proxy/cli/rehearsal/scenarios.hpp"

// The changes to a policy that are worth a replay. None lets a request be resent that the route would not
// trust, overrides retry_unless, drops a protection, raises a stated rate or concurrency, or has a route that
// fails at once retry or hold.
namespace retry_proxy::cli {

// The settings that a remedy can change.
enum class Knob : std::uint8_t {
  attempts,
  delays,
  hints,
  retry_on,
  retry_budget,
  throttle,
  hedge,
  circuit,
  attempt_timeout,
  total_timeout,
  concurrency,
  rate_limit,
  balance,
  eject,
};

// Each of these changes one setting and returns it, or returns nothing if it has no bearing on the policy.
using Remedy = std::optional<Knob> (*)(simulation::Contender& policy, const Scenario& scenario);
// Different ways to meet trouble, whatever its cause.
std::span<const Remedy> approaches();
// Eases the setting that ended requests for this reason.
std::optional<Knob> ease(Stop stop, simulation::Contender& policy, const Scenario& scenario);

void copy_setting(Knob knob, simulation::Contender& policy, const simulation::Contender& original);

}  // namespace retry_proxy::cli
