#pragma once

#include "config/config.hpp"
#include "policies/simulation/contender.hpp"

// Turns the routes of a file into what the simulator plays.
namespace retry_proxy::cli {

// The route's policy alone, to compare with the built-in ones on equal terms.
simulation::Contender contender_of(const config::Route& route);
// The route with a contender's policy. One with no upstream gets an empty one.
config::Route with_policy(config::Route route, const simulation::Contender& contender);
// Routes that have the same key play alike under contender_of().
std::string policy_key(const config::Route& route);

// Whether the route has the top level's URL.
bool may_inherit_upstream(const config::Config& config, const config::Route& route);

// Routes that play alike in a rehearsal.
struct Role {
  std::vector<const config::Route*> routes;
  simulation::Contender contender;  // with the routes' methods, endpoints and on_failure
  std::vector<std::string> notes;   // sentences on how they are played, and on what is not
};

// In file order. The roles point into `config`.
std::vector<Role> cast(const config::Config& config, const std::optional<std::string>& only_route);

}  // namespace retry_proxy::cli
