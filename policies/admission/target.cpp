#include "policies/admission/target.hpp"

namespace retry_proxy {

void Target::configure(const std::optional<CircuitSettings>& circuit, const RetryPolicy& retry,
                       TimePoint now) {
  settings_ = circuit;
  queue_.configure({circuit, is_paused_}, now);
  if (retry.throttle && !throttle_) throttle_ = std::make_unique<Throttle>(*retry.throttle, lanes_);
  if (retry.throttle) throttle_->configure(*retry.throttle);
}

void Target::set_paused(bool is_paused, TimePoint now) {
  is_paused_ = is_paused;
  queue_.configure({settings_, is_paused}, now);
}

void Target::expect_backlog_of(const Target& other) {
  if (other.queue_.inspect([](std::size_t waiting) { return waiting > 0; })) circuit_.expect_backlog();
}

CircuitState Target::circuit_state(TimePoint now) const {
  return queue_.inspect(
      [&](std::size_t) { return pauses_.stops_everybody(now) ? CircuitState::open : circuit_.state(now); });
}

void Target::set_circuit_listener(CircuitWatch::Listener listener) {
  queue_.inspect([&](std::size_t) { watch_.set_listener(std::move(listener)); });
}

void Target::retire_circuit(const std::string& why, TimePoint now) {
  queue_.inspect([&](std::size_t) { watch_.retire(why, now); });
}

TimePoint Target::review_circuit(TimePoint now) {
  return queue_.inspect([&](std::size_t) { return watch_.review(now); });
}

CircuitWatch::History Target::circuit_history() const {
  return queue_.inspect([&](std::size_t) { return watch_.history(); });
}

std::size_t Target::paused_callers(TimePoint now) const {
  return queue_.inspect([&](std::size_t) { return pauses_.count_in_force(now); });
}

std::vector<std::pair<Scope, TimePoint>> Target::own_pauses(TimePoint now) const {
  return queue_.inspect([&](std::size_t) { return pauses_.own_pauses(now); });
}

void Target::adopt_pause(Scope scope, TimePoint until, TimePoint now) {
  queue_.amend(Caller{scope, scope}, now, [&](const Moment& moment) { pauses_.adopt(scope, until, moment); });
}

}  // namespace retry_proxy
