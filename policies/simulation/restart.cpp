#include "policies/simulation/restart.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "policies/admission/throttle.hpp"
#include "policies/circuit.hpp"
#include "policies/retry_run.hpp"

namespace retry_proxy::simulation {
namespace {

// Things that happen in the same millisecond happen in this order.
enum class Happening : std::uint8_t { served, failed, refused, circuit_due, hold_over, wait_over, arrived };

struct Event {
  TimePoint time;
  Happening what;
  std::size_t request = 0;

  auto operator<=>(const Event&) const = default;
};

struct Request {
  RequestId id;
  RetryRun run;
  Permit permit;
  int attempts = 0;
  bool held = false;
  TimePoint hold_end = never;
};

// Stands where the proxy's exchanges and timers do: it moves requests between the machines and decides
// nothing.
class World {
 public:
  World(const Restart& restart, const Contender& contender, const Progress& progress)
      : restart_(restart),
        contender_(contender),
        progress_(progress),
        failure_(contender.assess_unavailable(false)),
        chance_(restart.seed) {
    if (contender.circuit_breaker) circuit_.emplace(*contender.circuit_breaker);
    if (contender.retry.throttle) throttle_.emplace(*contender.retry.throttle, 1);
  }

  Score play() {
    requests_.reserve(restart_.requests);
    schedule_next_arrival();
    while (score_.requests() < restart_.requests) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      handle(event);
      if (circuit_) release_held();
    }
    return score_;
  }

 private:
  void handle(const Event& event) {
    switch (event.what) {
      case Happening::arrived: return arrive();
      case Happening::wait_over: return apply(requests_[event.request]);
      case Happening::hold_over: return end_hold(requests_[event.request]);
      case Happening::circuit_due: return;
      case Happening::refused: return fail(requests_[event.request]);
      case Happening::failed: --busy_; return fail(requests_[event.request]);
      case Happening::served: --busy_; return succeed(requests_[event.request]);
    }
  }

  void schedule(TimePoint time, Happening what, const Request& request) {
    events_.push({time, what, request.id.tiebreak});
  }

  void schedule_next_arrival() {
    if (requests_.size() == restart_.requests) return;
    const auto count = static_cast<std::int64_t>(restart_.requests);
    events_.push({TimePoint{restart_.arrivals * std::ssize(requests_) / count}, Happening::arrived});
  }

  void arrive() {
    requests_.push_back(
        {.id = {now_, requests_.size()}, .run = RetryRun(contender_.retry, true, contender_.deadline(now_))});
    if (throttle_) throttle_->count_request(0, now_);
    apply(requests_.back());
    schedule_next_arrival();
  }

  void apply(Request& request) {
    const Admission admission =
        circuit_ ? circuit_->admit({request.id, true, request.attempts}, now_) : Admission{};
    switch (admission.kind) {
      case Admission::Kind::granted: return send(request, admission.permit);
      case Admission::Kind::held: return hold(request);
      case Admission::Kind::rejected: return give_up(request);
    }
  }

  void hold(Request& request) {
    request.held = true;
    if (request.hold_end == never) {
      request.hold_end =
          std::min(now_ + contender_.circuit_breaker->max_hold, contender_.deadline(request.id.arrived));
    }
    schedule(std::max(now_, request.hold_end), Happening::hold_over, request);
  }

  void end_hold(Request& request) {
    if (!request.held || now_ < request.hold_end) return;
    request.held = false;
    circuit_->leave(request.id);
    give_up(request);
  }

  void release_held() {
    for (const Release& release : circuit_->release(now_))
      send(requests_[release.id.tiebreak], *release.permit);
    const TimePoint due = circuit_->next_release();
    if (due != never && due != std::exchange(circuit_due_, due)) events_.push({due, Happening::circuit_due});
  }

  void send(Request& request, Permit permit) {
    request.held = false;
    request.permit = permit;
    score_.count_attempt(now_, request.attempts++ > 0);
    if (now_ < TimePoint{restart_.downtime} || busy_ == restart_.capacity) {
      return schedule(now_ + restart_.refusal_time, Happening::refused, request);
    }
    ++busy_;
    const bool fails = restart_.failure_rate > 0 && chance_.fraction() < restart_.failure_rate;
    schedule(now_ + restart_.service_time, fails ? Happening::failed : Happening::served, request);
  }

  // Returns whether the attempt was a probe that costs nothing.
  bool report(const Request& request, bool counts_as_failure) {
    const auto kind = counts_as_failure ? AttemptReport::Kind::failure : AttemptReport::Kind::success;
    return circuit_ && circuit_->report(request.permit, request.id, {.kind = kind}, now_);
  }

  void fail(Request& request) {
    Circumstances circumstances{.now = now_, .probe = report(request, failure_.retryable)};
    if (throttle_) circumstances.throttle_allows = [this] { return throttle_->try_retry(now_); };
    const Decision decision = request.run.after_failure(failure_, circumstances, chance_);
    if (decision.stop) return give_up(request);
    if (!circumstances.probe) request.hold_end = never;
    schedule(now_ + decision.wait, Happening::wait_over, request);
  }

  void succeed(const Request& request) {
    report(request, false);
    score_.count_success(request.attempts, request.id.arrived, now_);
    if (progress_) progress_(score_.requests());
  }

  void give_up(const Request& request) {
    score_.count_failure(request.attempts);
    if (progress_) progress_(score_.requests());
  }

  const Restart& restart_;
  const Contender& contender_;
  const Progress& progress_;
  Outcome failure_;
  Random chance_;
  std::optional<Circuit> circuit_;
  std::vector<Request> requests_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  TimePoint now_;
  TimePoint circuit_due_ = never;
  int busy_ = 0;
  Score score_;
  std::optional<Throttle> throttle_;
};

}  // namespace

Score play(const Restart& restart, const Contender& contender, const Progress& progress) {
  return World(restart, contender, progress).play();
}

}  // namespace retry_proxy::simulation
