#include "policies/admission/waiting_room.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace retry_proxy {

std::optional<Pass> Seat::take_pass() {
  const std::optional<Grant> taken = std::exchange(granted, std::nullopt);
  return taken ? std::optional(Pass{applicant, taken->tick, taken->issued}) : std::nullopt;
}

Seat* WaitingRoom::last_in_line_after(TimePoint time) const {
  if (alarms_.empty() || alarms_.rbegin()->first <= time) return nullptr;
  return lines_.at(alarms_.rbegin()->second).seats.rbegin()->second;
}

Seat* WaitingRoom::last_in_line_longer_than(Scope scope) const {
  const auto own = lines_.find(scope);
  const std::size_t length = (own == lines_.end() ? 0 : own->second.seats.size()) + 1;
  // A flood from one caller must not cost a search for each of its requests.
  if (length * lines_.size() >= all_.size()) return nullptr;
  const auto longest =
      std::ranges::max_element(lines_, {}, [](const auto& line) { return line.second.seats.size(); });
  return longest == lines_.end() ? nullptr : longest->second.seats.rbegin()->second;
}

void WaitingRoom::add(Seat& seat) {
  [[maybe_unused]] const bool is_new = all_.emplace(seat.applicant.id, &seat).second;
  assert(is_new);
  front_.emplace(seat.applicant.id, &seat);
}

bool WaitingRoom::remove(Seat& seat) {
  if (all_.erase(seat.applicant.id) == 0) return false;
  const std::optional<Scope> line = std::exchange(seat.line, std::nullopt);
  const bool was_at_front = front_.erase(seat.applicant.id) > 0;
  if (line) was_at_front ? call(*line) : take_from_line(*line, seat.applicant.id);
  return true;
}

void WaitingRoom::send_to_line(Seat& seat, Scope scope, const Turn& turn) {
  Line& line = lines_[scope];
  line.seats.insert(front_.extract(seat.applicant.id));
  line.is_newest_first = turn.is_newest_first;
  set_alarm(scope, line, std::min(line.alarm, turn.at));
  const std::optional<Scope> called_from = std::exchange(seat.line, scope);
  if (called_from && called_from != scope) call(*called_from);
}

void WaitingRoom::call_lines_of(const Caller& caller) {
  std::optional<Scope> narrower;
  for (const Scope scope : caller.scopes()) {
    if (std::exchange(narrower, scope) != scope) call(scope);
  }
}

void WaitingRoom::call_lines_due(TimePoint now) {
  while (!alarms_.empty() && next_alarm() <= now) call(alarms_.begin()->second);
}

void WaitingRoom::call_all_lines() {
  // Calling a line's only request erases the line.
  for (auto line = lines_.begin(); line != lines_.end();) call((line++)->first);
}

// The line needs no alarm until the request that was called has gone or come back.
void WaitingRoom::call(Scope scope) {
  const auto found = lines_.find(scope);
  if (found == lines_.end()) return;
  Line& line = found->second;
  const auto [id, seat] = line.is_newest_first ? *line.seats.rbegin() : *line.seats.begin();
  set_alarm(scope, line, never);
  front_.emplace(id, seat);
  take_from_line(scope, id);
}

void WaitingRoom::take_from_line(Scope scope, const RequestId& id) {
  Line& line = lines_.at(scope);
  line.seats.erase(id);
  if (!line.seats.empty()) return;
  set_alarm(scope, line, never);
  lines_.erase(scope);
}

void WaitingRoom::set_alarm(Scope scope, Line& line, TimePoint time) {
  alarms_.erase({std::exchange(line.alarm, time), scope});
  if (time != never) alarms_.emplace(time, scope);
}

}  // namespace retry_proxy
