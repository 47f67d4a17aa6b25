#include "policies/admission/queue.hpp"

#include <algorithm>
#include <cassert>
#include <ranges>
#include <utility>

namespace retry_proxy {

void AdmissionQueue::configure(const Protections& settings, TimePoint now) {
  const std::lock_guard lock(mutex_);
  gates_.clear();
  for (Gate* gate : all_gates_) {
    if (gate->configure(settings, moment(now))) gates_.push_back(gate);
  }
  room_.call_all_lines();
  settle(now);
  for (const auto& [id, seat] : room_.all()) seat->wake();
}

std::optional<Pass> AdmissionQueue::pass_if_calm(const Applicant& applicant, TimePoint now) const {
  const std::uint64_t tick = calm_tick_.load(std::memory_order_relaxed);
  return tick == troubled ? std::nullopt : std::optional(Pass{applicant, tick, now});
}

std::optional<Pass> AdmissionQueue::pass_if_well(const Applicant& applicant, TimePoint now) {
  if (const auto pass = pass_if_calm(applicant, now)) return pass;
  const std::lock_guard lock(mutex_);
  const bool is_well =
      std::ranges::all_of(gates_, [&](const Gate* gate) { return gate->is_well(applicant); });
  if (!is_well || turn_of(applicant, now).at > now) return std::nullopt;
  return let_through(applicant, false, now);
}

AdmissionQueue::Standing AdmissionQueue::join(Seat& seat, TimePoint now) {
  std::unique_lock lock(mutex_);
  // A newcomer gives way to those that could go in its place.
  let_out(now);
  const Turn turn = turn_of(seat.applicant, now);
  if (turn.at <= now) {
    seat.grant(let_through(seat.applicant, false, now));
  } else {
    Standing standing = standing_of(seat.applicant, now);
    standing.is_refused = !make_room(standing.patience, turn);
    if (standing.is_refused) return standing;
    room_.add(seat);
    for (Gate* gate : gates_) gate->on_seated(seat.applicant);
    if (turn.line) room_.send_to_line(seat, *turn.line, turn);
  }
  lock.unlock();
  return check(seat, now);
}

// Callers that are paused for long must not crowd out a request that has only a moment to wait.
bool AdmissionQueue::make_room(const Patience& patience, const Turn& turn) {
  if (room_.all().size() < patience.max_waiting) return true;
  note_loss();
  if (patience.max_waiting == 0) return false;
  Seat* last = nullptr;
  switch (patience.eviction) {
    case Eviction::of_latest_turn: last = room_.last_in_line_after(turn.at); break;
    case Eviction::of_oldest: last = room_.all().begin()->second; break;
    case Eviction::from_longest_line: last = room_.last_in_line_longer_than(turn.line.value_or(whole_route));
  }
  if (last == nullptr) return false;
  unseat(*last);
  last->is_evicted = true;
  last->wake();
  return true;
}

bool AdmissionQueue::unseat(Seat& seat) {
  if (!room_.remove(seat)) return false;
  for (Gate* gate : gates_) gate->on_unseated(seat.applicant);
  return true;
}

AdmissionQueue::Standing AdmissionQueue::check(Seat& seat, TimePoint now) {
  const std::lock_guard lock(mutex_);
  settle(now);
  Standing standing = standing_of(seat.applicant, now);
  standing.pass = seat.take_pass();
  if (standing.pass) return standing;
  assert(seat.is_evicted || room_.all().contains(seat.applicant.id));
  // New settings may allow nobody to wait.
  standing.is_refused = seat.is_evicted || standing.patience.max_waiting == 0;
  if (timekeeper_.first == seat.applicant.id) standing.check_again_at = timekeeper_.second;
  return standing;
}

void AdmissionQueue::leave(Seat& seat, TimePoint now) {
  {
    const std::lock_guard lock(mutex_);
    if (unseat(seat)) {
      note_loss();
      return settle(now);
    }
  }
  if (const auto pass = seat.take_pass()) report(*pass, unused_pass, now);
}

Excuse AdmissionQueue::report(const Pass& pass, const AttemptReport& report, TimePoint now) {
  if (pass.tick == 0 || (!report.failed() && !report.has_hint() && is_calm())) return Excuse::none;
  const std::lock_guard lock(mutex_);
  const Moment reported = moment(now);
  Excuse excuse = Excuse::none;
  for (Gate* gate : gates_) excuse = std::max(excuse, gate->on_report(pass, report, reported));
  room_.call_lines_of(pass.applicant.caller);
  settle(now);
  return excuse;
}

void AdmissionQueue::report_forsaken(const Pass& pass, TimePoint now) {
  const std::lock_guard lock(mutex_);
  for (Gate* gate : gates_) gate->on_forsaken(pass, moment(now));
  settle(now);
}

TimePoint AdmissionQueue::shut_until(const Applicant& applicant, TimePoint now) const {
  if (is_calm()) return at_once;
  const std::lock_guard lock(mutex_);
  return standing_of(applicant, now).shut_until;
}

void AdmissionQueue::catch_up(TimePoint now) {
  const std::lock_guard lock(mutex_);
  settle(now);
}

void AdmissionQueue::wake_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, seat] : room_.all()) seat->wake();
}

// Follows every change: lets out all who may go, then tells the gates, the calm path and the timekeeper.
void AdmissionQueue::settle(TimePoint now) {
  const TimePoint next_turn = let_out(now);
  const WaitingRoom::Seats& seats = room_.all();
  bool all_calm = seats.empty();
  for (Gate* gate : gates_) {
    if (room_.front().empty()) gate->on_empty(moment(now));
    all_calm = all_calm && gate->is_calm();
  }
  calm_tick_.store(gates_.empty() ? 0 : (all_calm ? ++tick_ : troubled), std::memory_order_relaxed);

  const std::pair keeper(seats.empty() ? RequestId{} : seats.begin()->first, next_turn);
  if (std::exchange(timekeeper_, keeper) != keeper && next_turn != never) seats.begin()->second->wake();
}

// Returns when the next of those that stay may be due.
TimePoint AdmissionQueue::let_out(TimePoint now) {
  for (Gate* gate : gates_) gate->on_time(moment(now));
  room_.call_lines_due(now);
  while (true) {
    const auto [seat, turn] = choose(now);
    if (seat == nullptr) return std::min(turn.at, room_.next_alarm());
    if (turn.line) {
      room_.send_to_line(*seat, *turn.line, turn);
      continue;
    }
    unseat(*seat);
    seat->grant(let_through(seat->applicant, true, now));
    seat->wake();
  }
}

AdmissionQueue::Choice AdmissionQueue::choose(TimePoint now) const {
  const WaitingRoom::Seats& front = room_.front();
  if (front.empty()) return {};
  TimePoint earliest = at_once;
  bool is_newest_first = false;
  for (const Gate* gate : gates_) {
    earliest = std::max(earliest, gate->earliest_turn());
    is_newest_first |= gate->prefers_newest(front.begin()->first, front.rbegin()->first, now);
  }
  if (earliest > now) return {.turn = {earliest}};

  const auto choose_from = [&](const auto& seats) {
    Choice choice;
    int best_rank = INT32_MAX;
    for (const auto& [id, seat] : seats) {
      const Turn turn = turn_of(seat->applicant, now);
      if (turn.line) return Choice{seat, turn};
      choice.turn.at = std::min(choice.turn.at, turn.at);
      int rank = 0;
      for (const Gate* gate : gates_) rank += gate->rank(seat->applicant);
      if (turn.at > now || rank >= best_rank) continue;
      best_rank = rank;
      choice.seat = seat;
      if (rank == 0) break;
    }
    return choice;
  };
  return is_newest_first ? choose_from(std::views::reverse(front)) : choose_from(front);
}

// It names a line only if the request must wait in it.
Turn AdmissionQueue::turn_of(const Applicant& applicant, TimePoint now) const {
  Turn latest;
  for (Gate* gate : gates_) {
    const Turn turn = gate->turn_of(applicant, now);
    if (turn.line && turn.at > now) return turn;
    latest.at = std::max(latest.at, turn.at);
  }
  return latest;
}

AdmissionQueue::Standing AdmissionQueue::standing_of(const Applicant& applicant, TimePoint now) const {
  Standing standing;
  std::optional<TimePoint> latest;
  for (Gate* gate : gates_) {
    standing.shut_until = std::max(standing.shut_until, gate->shut_until(applicant));
    standing.wait_counts_from = std::max(standing.wait_counts_from, gate->wait_counts_from());
    standing.reply_time = std::max(standing.reply_time, gate->reply_time(applicant));
    const TimePoint turn = gate->turn_of(applicant, now).at;
    if (turn > latest) standing.patience = gate->patience();
    latest = std::max(latest, std::optional(turn));
  }
  return standing;
}

Pass AdmissionQueue::let_through(const Applicant& applicant, bool has_waited, TimePoint now) {
  const Pass pass{applicant, ++tick_, now};
  for (Gate* gate : gates_) gate->on_pass(pass, has_waited);
  return pass;
}

void AdmissionQueue::note_loss() {
  for (Gate* gate : gates_) gate->on_loss();
}

Moment AdmissionQueue::moment(TimePoint now) {
  const WaitingRoom::Seats& seats = room_.all();
  return {now, ++tick_, seats.size(), seats.empty() ? never : seats.begin()->first.arrived};
}

}  // namespace retry_proxy
