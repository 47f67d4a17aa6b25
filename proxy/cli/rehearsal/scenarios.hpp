#pragma once

#include <array>
#include <functional>

#include "policies/simulation/contender.hpp"
#include "proxy/cli/reports/results.hpp"

// The six scenarios of `simulate`, each sized to the user's load, reply time and outage.
namespace retry_proxy::cli {

// Where one is absent, each scenario has its own.
struct Conditions {
  std::optional<double> load;  // requests a second
  std::optional<Duration> reply_time;
  std::optional<Duration> outage;
  std::optional<std::uint64_t> episodes;
  std::uint32_t seed = 0;
  bool is_rehearsal = false;

  bool has_scale() const { return load || reply_time || outage; }
};

// The losses that are no policy's fault.
struct Unavoidable {
  std::uint64_t requests = 0;
  std::string_view cause;
};

struct Scenario {
  std::string_view name;
  std::string story;
  std::uint64_t requests = 0;
  Focus focus = Focus::herd;
  std::optional<Duration> recovery;
  std::vector<simulation::Contender> built_in;
  std::function<simulation::Score(const simulation::Contender&, const simulation::Progress&)> play;

  // The rest is for judging a route and mending it.
  Duration reply_time{0};
  Duration longest_wait{0};                         // that a request needs to outlast the trouble
  FailureKind failure = FailureKind::server_error;  // what its failed attempts are
  double needed_attempts = 1;                       // a request, under a good policy
  std::size_t workers = 0;                          // if it is they that are too few
  bool needs_replicas = false;
  std::function<Unavoidable(const simulation::Contender&)> unavoidable;  // may be empty
};

struct ScenarioKind {
  std::string_view name;
  Scenario (*make)(const Conditions& conditions);
  bool has_traffic = true;  // the load and the reply time mean something to it
  bool has_outage = false;
  std::uint64_t most_requests = 1'000'000;

  Scenario under(const Conditions& conditions) const;
};

extern const std::array<ScenarioKind, 6> scenario_kinds;

}  // namespace retry_proxy::cli
