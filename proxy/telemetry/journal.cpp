#include "proxy/telemetry/journal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

bool can_flap(Change::Kind kind) {
  using enum Change::Kind;
  return kind != pause && kind != configuration && kind != drain;
}

}  // namespace

void Journal::note(Entry entry, TimePoint now) {
  if (!can_flap(entry.change.kind)) {
    log_(entry.level, entry.change.text);
    return keep(std::move(entry));
  }
  Ration& ration = ration_of(entry, now);
  if (ration.deferred) {
    log_(config::LogLevel::debug, ration.deferred->change.text);
    ++ration.skipped;
  }
  // The status page shows it at once, even if the log must wait.
  keep(entry);
  ration.deferred = std::move(entry);
  if (now >= ration.next_line_at()) release(ration, now);
}

TimePoint Journal::catch_up(TimePoint now) {
  TimePoint next = never;
  for (Ration& ration : rations_) {
    if (ration.deferred && now >= ration.next_line_at()) release(ration, now);
    if (ration.deferred) next = std::min(next, ration.next_line_at());
  }
  return next;
}

std::vector<Change> Journal::recent() const {
  std::vector<Change> changes;
  changes.reserve(entries_.size());
  for (const Entry& entry : entries_) changes.push_back(entry.change);
  std::ranges::reverse(changes);
  return changes;
}

Journal::Ration& Journal::ration_of(const Entry& entry, TimePoint now) {
  const std::size_t subject =
      std::hash<std::string>{}(entry.subject) + static_cast<std::size_t>(entry.change.kind);
  if (const auto known = std::ranges::find(rations_, subject, &Ration::subject); known != rations_.end())
    return *known;
  const auto fullest = std::ranges::min_element(rations_, {}, &Ration::full_at);
  if (fullest == rations_.end() || (fullest->full_at > now && rations_.size() < most_rationed))
    return rations_.emplace_back(Ration{subject, now});
  if (fullest->deferred) release(*fullest, now);
  return *fullest = {subject, now};
}

void Journal::release(Ration& ration, TimePoint now) {
  Entry entry = *std::exchange(ration.deferred, std::nullopt);
  if (const std::uint64_t skipped = std::exchange(ration.skipped, 0); skipped > 0)
    entry.change.text += fmt::format(" (it flaps: {} more since its last line)", skipped);
  ration.full_at = std::max(ration.full_at, now) + between_lines;
  log_(entry.level, entry.change.text);
}

void Journal::keep(Entry entry) {
  const auto is_alike = [&](const Entry& other) {
    return other.change.kind == entry.change.kind && other.subject == entry.subject;
  };
  if (std::cmp_greater_equal(std::ranges::count_if(entries_, is_alike), most_kept_of_a_subject))
    entries_.erase(std::ranges::find_if(entries_, is_alike));
  if (entries_.size() == most_kept) entries_.erase(entries_.begin());
  entries_.push_back(std::move(entry));
}

}  // namespace retry_proxy
