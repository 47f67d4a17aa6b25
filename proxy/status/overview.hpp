#pragma once

#include "proxy/status/troubles.hpp"

// What the status page asks for every second: the process, and only as much of the routes as it shows.
namespace retry_proxy::status {

struct View {
  static constexpr std::size_t most_routes = 200;
  static constexpr std::size_t most_opened = 20;
  static constexpr std::size_t most_endpoints = 20;
  static constexpr std::size_t most_troubles = 50;  // of each level

  std::string filter;  // part of a route's name, of what it matches, or of an endpoint's address
  std::size_t limit = 20;
  std::vector<std::string> opened;  // these routes come with details, and whatever the limit

  bool has_opened(const config::Route& route) const { return std::ranges::count(opened, route.name) > 0; }
};

// Returns the JSON of /status/overview. Where routes must be left out, those in trouble and then the busiest
// stay.
std::string overview_json(const Scene& scene, const View& view);

}  // namespace retry_proxy::status
