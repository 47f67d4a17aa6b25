#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/time.hpp"

// The process's changes of state. Each is one line in the log, and the latest are kept for the status page.
// Any thread may call these.
namespace retry_proxy {

struct Change {
  enum class Kind : std::uint8_t { circuit, endpoint, limit, fleet, pause, configuration, drain };

  WallTime when;
  Kind kind = Kind::circuit;
  bool is_trouble = false;  // it is logged as a warning
  std::string route;        // for a circuit, or the pause of one route
  std::string text;         // the line, with the cause
};

// Logs the line and keeps it. `subject` tells which circuit, endpoint or limit has changed; for a circuit or
// a pause it is the route's name.
void note_change(Change::Kind kind, config::LogLevel level, const std::string& subject, std::string text);
// Newest first.
std::vector<Change> recent_changes();

// The bell rings at each change, under a lock, so it may only post a message.
void set_change_bell(std::function<void()> bell);
// Logs the overdue lines of subjects that flap, and returns when to call it again.
TimePoint log_deferred_changes(TimePoint now);

}  // namespace retry_proxy
