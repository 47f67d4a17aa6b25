#pragma once

#include "proxy/cli/rehearsal/advisor.hpp"
#include "proxy/cli/rehearsal/cast.hpp"

// A file's routes in every scenario: how they fared, what would help, and the two ways to show that.
namespace retry_proxy::cli {

struct Finding {
  bool is_played = false;
  Unavoidable unavoidable;
  Figures figures;
  Figures mended;                              // with every change
  std::vector<std::size_t> helped_by;          // indexes of changes
  std::optional<std::uint64_t> lost_if_keyed;  // with every change, if keys on its POSTs would help
};

struct Change {
  std::string yaml;
  std::string costs;            // sentences; may be empty
  std::vector<Figures> before;  // for each scenario
  std::vector<Figures> after;
};

struct Review {
  Role role;
  std::vector<Finding> findings;  // for each scenario
  std::vector<Change> changes;    // each builds on those before
  std::string yaml;               // of them all
  bool is_complete = true;        // false if the search for changes was stopped
};

struct Rehearsal {
  std::vector<Scenario> scenarios;
  std::uint32_t seed = 0;
  std::vector<Review> reviews;
  std::vector<const config::Route*> left_out;  // for want of time
  bool has_inheritors = false;                 // the file has a default route and others
};

// The effort that a rehearsal of these scenarios may take.
std::uint64_t most_effort(std::span<const Scenario> scenarios);
// The result points into `config`.
Rehearsal rehearse(const config::Config& config, std::vector<Role> roles, std::vector<Scenario> scenarios,
                   Effort& effort);

std::string rehearsal_as_text(const Rehearsal& rehearsal);
std::string rehearsal_as_json(const Rehearsal& rehearsal);
// Says what happened, in a sentence or two.
std::string summary_of(const Finding& finding);

}  // namespace retry_proxy::cli
