#include "policies/admission/queue.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace retry_proxy {

void AdmissionQueue::configure(const Protections& settings, TimePoint now) {
  const std::lock_guard lock(mutex_);
  gates_.clear();
  for (Gate* gate : all_gates_) {
    if (const auto patience = gate->configure(settings)) gates_.emplace_back(gate, *patience);
  }
  settle(now);
}

std::optional<Pass> AdmissionQueue::pass_if_calm(const Applicant& applicant) const {
  const std::uint64_t tick = calm_tick_.load(std::memory_order_relaxed);
  return tick == troubled ? std::nullopt : std::optional(Pass{applicant, tick});
}

AdmissionQueue::Standing AdmissionQueue::join(Seat& seat, TimePoint now) {
  std::unique_lock lock(mutex_);
  // A newcomer gives way only to those that could go in its place.
  if (turn_of(seat.applicant) <= now && choose(now).seat == nullptr) {
    seat.pass = let_through(seat.applicant, false, now);
  } else {
    Standing standing = standing_of(seat.applicant);
    standing.is_refused = seats_.size() >= standing.patience.max_waiting;
    if (standing.is_refused) return standing;
    [[maybe_unused]] const bool is_new = seats_.emplace(seat.applicant.id, &seat).second;
    assert(is_new);
  }
  lock.unlock();
  return check(seat, now);
}

AdmissionQueue::Standing AdmissionQueue::check(Seat& seat, TimePoint now) {
  const std::lock_guard lock(mutex_);
  settle(now);
  if (seat.pass) return {.pass = std::exchange(seat.pass, std::nullopt)};
  assert(seats_.contains(seat.applicant.id));
  Standing standing = standing_of(seat.applicant);
  // New settings may allow nobody to wait.
  standing.is_refused = standing.patience.max_waiting == 0;
  if (timekeeper_.first == seat.applicant.id) standing.check_again_at = timekeeper_.second;
  return standing;
}

void AdmissionQueue::leave(Seat& seat, TimePoint now) {
  {
    const std::lock_guard lock(mutex_);
    if (seats_.erase(seat.applicant.id) > 0) return settle(now);
  }
  if (seat.pass) report(*seat.pass, {AttemptReport::Kind::abandoned}, now);
}

bool AdmissionQueue::report(const Pass& pass, const AttemptReport& report, TimePoint now) {
  const bool is_bad_news = report.kind == AttemptReport::Kind::failure || report.hint > Duration{0};
  if (pass.tick == 0 || (!is_bad_news && pass_if_calm(pass.applicant))) return false;
  const std::lock_guard lock(mutex_);
  const Moment reported = moment(now);
  bool was_probe = false;
  for (const auto& [gate, patience] : gates_) was_probe |= gate->on_report(pass, report, reported);
  settle(now);
  return was_probe;
}

void AdmissionQueue::wake_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, seat] : seats_) seat->wake();
}

// Follows every change: lets out all who may go, then tells the gates, the calm path and the timekeeper.
void AdmissionQueue::settle(TimePoint now) {
  Choice choice;
  while ((choice = choose(now)).seat != nullptr) {
    seats_.erase(choice.seat->applicant.id);
    choice.seat->pass = let_through(choice.seat->applicant, true, now);
    choice.seat->wake();
  }
  const bool is_empty = seats_.empty() && standing_of({}).shut_until <= now;
  bool is_calm = seats_.empty();
  for (const auto& [gate, patience] : gates_) {
    if (is_empty) gate->on_empty(moment(now));
    is_calm = is_calm && gate->is_calm(now);
  }
  calm_tick_.store(gates_.empty() ? 0 : (is_calm ? ++tick_ : troubled), std::memory_order_relaxed);

  const std::pair keeper(seats_.empty() ? RequestId{} : seats_.begin()->first, choice.next_turn);
  if (std::exchange(timekeeper_, keeper) != keeper && keeper.second != never) seats_.begin()->second->wake();
}

AdmissionQueue::Choice AdmissionQueue::choose(TimePoint now) const {
  if (seats_.empty()) return {};
  TimePoint earliest = at_once;
  for (const auto& [gate, patience] : gates_) earliest = std::max(earliest, gate->earliest_turn());
  if (earliest > now) return {.next_turn = earliest};

  Choice choice;
  int best_rank = INT32_MAX;
  for (auto entry = seats_.begin(); entry != seats_.end() && best_rank > 0; ++entry) {
    const Applicant& applicant = entry->second->applicant;
    const TimePoint turn = turn_of(applicant);
    choice.next_turn = std::min(choice.next_turn, turn);
    int rank = 0;
    for (const auto& [gate, patience] : gates_) rank += gate->rank(applicant);
    if (turn > now || rank >= best_rank) continue;
    best_rank = rank;
    choice.seat = entry->second;
  }
  return choice;
}

TimePoint AdmissionQueue::turn_of(const Applicant& applicant) const {
  TimePoint turn = at_once;
  for (const auto& [gate, patience] : gates_) turn = std::max(turn, gate->turn_of(applicant));
  return turn;
}

AdmissionQueue::Standing AdmissionQueue::standing_of(const Applicant& applicant) const {
  Standing standing;
  const TimePoint turn = turn_of(applicant);
  for (const auto& [gate, patience] : gates_) {
    standing.shut_until = std::max(standing.shut_until, gate->shut_until(applicant));
    if (gate->turn_of(applicant) == turn) standing.patience = patience;
  }
  return standing;
}

Pass AdmissionQueue::let_through(const Applicant& applicant, bool has_waited, TimePoint now) {
  const Moment passed = moment(now);
  for (const auto& [gate, patience] : gates_) gate->on_pass(applicant, has_waited, passed);
  return {applicant, passed.tick};
}

}  // namespace retry_proxy
