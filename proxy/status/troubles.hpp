#pragma once

#include "proxy/status/chronicle.hpp"

// Says in plain words what is wrong now, and what was in the last ten minutes.
namespace retry_proxy::status {

struct Trouble {
  enum class Level : std::uint8_t { over, notice, problem };

  Level level = Level::problem;
  std::string_view kind;  // static storage
  std::string title;
  std::string detail;
  std::optional<WallTime> since;
  std::optional<WallTime> until;
  std::vector<std::size_t> routes;  // that it concerns, by their places in the readings
};

// One moment of the process, with the past that led to it.
struct Scene {
  const Readings& readings;
  const Chronicle& chronicle;  // which has sampled those readings
  WallTime now;

  Step step() const { return step_at(readings.uptime); }
  WallTime start_of(Step some) const { return std::min(now, now - readings.uptime + some * step_length); }
};

// The gravest come first, but two of each present kind come before any third. What several routes share is
// listed once.
std::vector<Trouble> find_troubles(const Scene& scene);

// At most one for each of the upstream's endpoints, in their order.
std::vector<std::optional<Trouble>> find_endpoint_troubles(const Scene& scene, const std::string& upstream,
                                                           std::span<const EndpointReading> endpoints);

}  // namespace retry_proxy::status
