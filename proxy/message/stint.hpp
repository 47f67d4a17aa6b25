#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "policies/balancing/showing.hpp"
#include "proxy/net/task.hpp"

namespace retry_proxy {

// Counts one worker's attempts at one endpoint. Each on_begin() is followed by one of the other two.
class EndpointMeter {
 public:
  struct Ending {
    std::string_view outcome;  // an Outcome's label, or "cancelled"
    bool is_failure = false;   // and the endpoint's fault
    TimePoint when;
    Sign sign;
    std::optional<Elapsed> took;  // absent if the time says nothing of the endpoint's speed
  };

  virtual ~EndpointMeter() = default;
  virtual void on_begin() = 0;
  virtual void on_end(const Ending& ending) = 0;
  virtual void on_withdrawal() = 0;
};

// One attempt's time at one endpoint, from the connect to the outcome. One that is destroyed before it has
// ended counts as cancelled. One that is empty, as without an admin port, does nothing.
class Stint {
 public:
  Stint() = default;
  Stint(Stint&&) = default;
  Stint& operator=(Stint&& other) noexcept {
    cancel();
    meter_ = std::move(other.meter_);
    task_ = other.task_;
    since_ = other.since_;
    return *this;
  }
  ~Stint() { cancel(); }

  bool is_empty() const { return !meter_; }
  // Does nothing if it has begun already. The task must outlive it.
  void begin(const std::shared_ptr<EndpointMeter>& meter, Task& task) {
    if (meter_ || !meter) return;
    meter_ = meter;
    task_ = &task;
    since_ = task.now();
    meter_->on_begin();
  }
  // While the attempt waits for its client, the clock is stopped. It then starts afresh.
  void set_delayed(bool is_delayed) {
    if (meter_ && is_delayed != (since_ == never)) since_ = is_delayed ? never : task_->now();
  }

  // These three leave it empty. A failure that comes at once must not make the endpoint look fast, so only a
  // response or a timeout is timed.
  void end(std::string_view outcome, bool is_failure, bool is_timed, TimePoint when, Sign sign = {}) {
    if (!meter_) return;
    EndpointMeter::Ending ending{outcome, is_failure, when, sign};
    if (is_timed && since_ <= when) ending.took = when - since_;
    std::exchange(meter_, nullptr)->on_end(ending);
  }
  void cancel() {
    if (meter_) end("cancelled", false, false, task_->now());
  }
  // The proxy or the client was in the way, so it is not counted at all.
  void withdraw() {
    if (meter_) std::exchange(meter_, nullptr)->on_withdrawal();
  }

 private:
  std::shared_ptr<EndpointMeter> meter_;
  Task* task_ = nullptr;
  TimePoint since_;
};

}  // namespace retry_proxy
