#include "proxy/upstream/shared_circuit.hpp"

#include <utility>

namespace retry_proxy {

SharedCircuit::SharedCircuit(const CircuitSettings& settings) : circuit_(settings) { settle({}); }

void SharedCircuit::reconfigure(const CircuitSettings& settings, TimePoint now) {
  const std::lock_guard lock(mutex_);
  circuit_.reconfigure(settings);
  settle(now);
}

CircuitState SharedCircuit::state(TimePoint now) const {
  const std::lock_guard lock(mutex_);
  return circuit_.state(now);
}

std::optional<Permit> SharedCircuit::standing_permit() const {
  const std::uint64_t epoch = standing_epoch_.load(std::memory_order_relaxed);
  return epoch == 0 ? std::nullopt : std::optional(Permit{epoch - 1});
}

void SharedCircuit::settle(TimePoint now) {
  for (const Release& release : circuit_.release(now)) {
    const auto seat = seats_.extract(release.id);
    seat.mapped()->release = release;
    wake(seat.mapped());
  }
  const auto permit = circuit_.standing_permit();
  standing_epoch_.store(permit ? permit->epoch + 1 : 0, std::memory_order_relaxed);

  if (seats_.empty()) {
    timekeeper_ = {{}, never};
    return;
  }
  const auto& [oldest, seat] = *seats_.begin();
  const std::pair next(oldest, circuit_.next_release());
  if (std::exchange(timekeeper_, next) != next && next.second != never) wake(seat);
}

void SharedCircuit::wake(const std::shared_ptr<Seat>& seat) {
  seat->mailbox->post([seat] {
    if (seat->task != nullptr) seat->task->wake();
  });
}

Admission CircuitGate::admit(bool always_resendable, int failures) {
  if (circuit_ == nullptr) return {};
  if (seat_) return check_seat();
  permit_ = circuit_->standing_permit();
  if (permit_) return {};

  const std::lock_guard lock(circuit_->mutex_);
  const Admission admission = circuit_->circuit_.admit({id_, always_resendable, failures}, task_.now());
  if (admission.kind == Admission::Kind::granted) permit_ = admission.permit;
  if (admission.kind == Admission::Kind::held) {
    seat_ = std::make_shared<SharedCircuit::Seat>(SharedCircuit::Seat{task_.loop().mailbox(), &task_});
    circuit_->seats_.emplace(id_, seat_);
  }
  circuit_->settle(task_.now());
  return admission;
}

Admission CircuitGate::check_seat() {
  const std::lock_guard lock(circuit_->mutex_);
  if (!seat_->release && circuit_->timekeeper_.first == id_ &&
      task_.reached_or_wake_at(circuit_->timekeeper_.second)) {
    circuit_->settle(task_.now());
  }
  if (!seat_->release) return {.kind = Admission::Kind::held};
  permit_ = seat_->release->permit;
  std::exchange(seat_, nullptr)->task = nullptr;
  return {.kind = permit_ ? Admission::Kind::granted : Admission::Kind::rejected};
}

bool CircuitGate::report(const AttemptReport& report) {
  const std::optional<Permit> permit = std::exchange(permit_, std::nullopt);
  if (!permit || (report.kind != AttemptReport::Kind::failure && circuit_->is_calm())) return false;
  const std::lock_guard lock(circuit_->mutex_);
  const bool was_probe = circuit_->circuit_.report(*permit, id_, report, task_.now());
  circuit_->settle(task_.now());
  return was_probe;
}

TimePoint CircuitGate::open_until() const {
  const std::lock_guard lock(circuit_->mutex_);
  return circuit_->circuit_.open_until();
}

void CircuitGate::leave() {
  if (seat_) {
    const std::lock_guard lock(circuit_->mutex_);
    if (seat_->release) {
      permit_ = seat_->release->permit;
    } else {
      circuit_->circuit_.leave(id_);
      circuit_->seats_.erase(id_);
      circuit_->settle(task_.now());
    }
    std::exchange(seat_, nullptr)->task = nullptr;
  }
  report({.kind = AttemptReport::Kind::abandoned});
}

}  // namespace retry_proxy
