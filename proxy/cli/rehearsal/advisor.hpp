#pragma once

#include "proxy/cli/rehearsal/trial.hpp"

// Finds the changes that help a route, by replaying the scenarios with each remedy.
namespace retry_proxy::cli {

// A policy, and how it fares in each scenario.
struct Version {
  simulation::Contender policy;
  std::vector<Figures> figures;
  unsigned knobs = 0;  // a bit for each setting that differs from the version before
};

struct Advice {
  std::vector<Version> changes;  // each builds on the one before
  bool is_complete = true;       // false if the effort was spent first
};

Advice advise(Trial& trial, const Version& route);

// Whether the difference is worth a change to the file.
bool helps(const Figures& before, const Figures& after);
// Whether it helps, or removes a finding that was only just worth a change.
bool mends(const Figures& before, const Figures& after);

}  // namespace retry_proxy::cli
