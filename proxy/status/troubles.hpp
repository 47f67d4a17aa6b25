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
  WallTime time_at(Duration uptime) const { return now - readings.uptime + uptime; }
  Trouble trouble_of(const Spell& spell, std::string title) const;
};

// Problems come first, then notices, then what is over. Within each, two of each kind come before any third.
// What several routes share is listed once.
std::vector<Trouble> find_troubles(const Scene& scene);

// The gravest present one, if any, and then those that are over, the latest first.
std::vector<Trouble> find_endpoint_troubles(const Scene& scene, const std::string& upstream,
                                            const EndpointReading& endpoint, bool is_alone);

}  // namespace retry_proxy::status
