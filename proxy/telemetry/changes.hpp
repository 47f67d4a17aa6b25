#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policies/time.hpp"

// The process's changes of state. Each is one line in the log, and the latest are kept for the status page.
namespace retry_proxy {

struct Change {
  enum class Kind : std::uint8_t { circuit, endpoint, limit, fleet, pause, configuration, drain };

  WallTime when;
  Kind kind = Kind::circuit;
  bool is_trouble = false;  // it is logged as a warning
  std::string route;        // for a circuit, or the pause of one route
  std::string text;         // the line, with the cause
};

// Newest first.
std::vector<Change> recent_changes();

}  // namespace retry_proxy
