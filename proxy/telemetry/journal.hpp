#pragma once

#include <optional>

#include "proxy/telemetry/changes.hpp"

namespace retry_proxy {

// Keeps the latest changes of state, and rations the lines of a subject that flaps. Such a subject's latest
// change is always logged in the end, so the log never ends on a state that has passed. What an operator does
// is never rationed.
class Journal {
 public:
  static constexpr std::size_t most_kept = 200;
  static constexpr std::size_t most_kept_of_a_subject = 20;
  static constexpr int lines_in_a_burst = 20;
  static constexpr Duration between_lines{10'000};
  // Past this many, the one that is nearest to a full ration is forgotten.
  static constexpr std::size_t most_rationed = 2'000;

  struct Entry {
    Change change;
    std::string subject;
    config::LogLevel level = config::LogLevel::info;
  };
  using Log = std::function<void(config::LogLevel, const std::string& line)>;

  explicit Journal(Log log) : log_(std::move(log)) {}
  void note(Entry entry, TimePoint now);
  // Logs the deferred lines that are due, and returns when the next will be.
  TimePoint catch_up(TimePoint now);
  // Newest first.
  std::vector<Change> recent() const;

 private:
  struct Ration {
    std::size_t subject = 0;  // a hash
    TimePoint full_at;
    std::optional<Entry> deferred;
    std::uint64_t skipped = 0;  // before that one

    TimePoint next_line_at() const { return full_at - (lines_in_a_burst - 1) * between_lines; }
  };

  Ration& ration_of(const Entry& entry, TimePoint now);
  void release(Ration& ration, TimePoint now);
  void keep(Entry entry);

  Log log_;
  std::vector<Entry> entries_;  // oldest first
  std::vector<Ration> rations_;
};

}  // namespace retry_proxy
