#include "proxy/telemetry/changes.hpp"

#include <mutex>

#include "proxy/telemetry/journal.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

void log_at(config::LogLevel level, const std::string& line) {
  using enum config::LogLevel;
  if (level == debug) return log::debug(line);
  if (level == info) return log::info(line);
  level == warn ? log::warn(line) : log::error(line);
}

struct ProcessChanges {
  std::mutex mutex;
  Journal journal{log_at};
  std::function<void()> bell;
};

ProcessChanges& process_changes() {
  static ProcessChanges changes;
  return changes;
}

}  // namespace

void note_change(Change::Kind kind, config::LogLevel level, const std::string& subject, std::string text) {
  const bool is_of_route = kind == Change::Kind::circuit || kind == Change::Kind::pause;
  ProcessChanges& changes = process_changes();
  const std::lock_guard lock(changes.mutex);
  Change change{std::chrono::system_clock::now(), kind, level >= config::LogLevel::warn,
                is_of_route ? subject : "", std::move(text)};
  changes.journal.note({std::move(change), subject, level}, std::chrono::steady_clock::now());
  if (changes.bell) changes.bell();
}

std::vector<Change> recent_changes() {
  ProcessChanges& changes = process_changes();
  const std::lock_guard lock(changes.mutex);
  return changes.journal.recent();
}

void set_change_bell(std::function<void()> bell) {
  ProcessChanges& changes = process_changes();
  const std::lock_guard lock(changes.mutex);
  changes.bell = std::move(bell);
}

TimePoint log_deferred_changes(TimePoint now) {
  ProcessChanges& changes = process_changes();
  const std::lock_guard lock(changes.mutex);
  return changes.journal.catch_up(now);
}

}  // namespace retry_proxy
