#pragma once

#include <deque>
#include <map>

#include "policies/admission/target.hpp"
#include "policies/retry/request_run.hpp"
#include "tests/policies/support.hpp"

namespace retry_proxy::test {

constexpr Caller tenant(Scope key) { return {key, key}; }
constexpr Caller anonymous(Scope path) { return {1, 1'000'000 + path}; }

// Whole requests from many callers to one route, on a fake clock, against an upstream that a test writes.
class Crowd {
 public:
  struct Reply {
    int status = 200;  // zero: the connection is refused
    std::optional<Duration> hint;
    Duration takes{5};
  };
  struct Request final : Requester {
    Request(Crowd& owner, const Leg& leg)
        : crowd(owner),
          caller(leg.caller),
          kind(leg.kind),
          arrived(owner.now),
          run(*this, {arrived, owner.requests.size()}, leg, arrived) {}
    // NOLINTNEXTLINE(bugprone-exception-escape): cancelling stores an action that cannot throw.
    ~Request() override { run.cancel(crowd.now); }
    Duration draw(Duration low, Duration high) override { return crowd.random.between(low, high); }
    std::function<void()> waker() override {
      return [this] { crowd.events_.emplace(crowd.now, [this] { crowd.drive(*this); }); };
    }
    Alternative alternative() const override { return {Handover::upstream}; }
    bool succeeded() const { return ending && !ending->stop; }

    Crowd& crowd;
    Caller caller;
    RequestKind kind;
    TimePoint arrived;
    RequestRun run;
    TimePoint alarm = never;
    int attempts = 0;
    std::optional<Deliver> ending;
    Duration took = longest_duration;
  };

  explicit Crowd(const std::optional<CircuitSettings>& settings = holding_circuit_defaults)
      : circuit_(settings) {
    target.configure(settings, policy, now);
  }

  Request& send(const Caller& caller, bool is_harmless = true, RequestKind kind = 0) {
    Leg leg{.policy = &policy, .target = &target, .is_harmless = is_harmless, .caller = caller, .kind = kind};
    if (circuit_ && circuit_->hold) leg.max_hold = circuit_->max_hold;
    drive(requests.emplace_back(*this, leg));
    return requests.back();
  }

  void pass(Duration time) {
    const TimePoint end = now + time;
    while (!events_.empty() && events_.begin()->first <= end) {
      const auto event = events_.extract(events_.begin());
      now = event.key();
      event.mapped()();
    }
    now = end;
  }

  Duration clock() const { return std::chrono::floor<Duration>(now - TimePoint{}); }
  auto successes() const { return std::ranges::count_if(requests, &Request::succeeded); }

  TimePoint now;
  RetryPolicy policy{.attempts = 4, .backoff = {.initial_delay = 100ms}};
  Random random{7};
  Target target;
  std::function<Reply(const Request&)> upstream = [](const Request&) { return Reply{}; };
  int attempts = 0;
  int in_flight = 0;
  int most_in_flight = 0;

 private:
  void drive(Request& request) {
    if (request.ending) return;
    Action action = request.run.advance(now);
    for (; std::holds_alternative<Send>(action); action = request.run.advance(now)) attempt(request);
    if (const auto* fall_back = std::get_if<FallBack>(&action)) action = Deliver(fall_back->otherwise);
    if (const auto* ending = std::get_if<Deliver>(&action)) {
      request.ending = *ending;
      request.took = std::chrono::floor<Duration>(now - request.arrived);
      return;
    }
    const auto* hold = std::get_if<Hold>(&action);
    const TimePoint until = hold != nullptr ? hold->until : std::get<Wait>(action).until;
    if (std::exchange(request.alarm, until) != until && until != never)
      events_.emplace(until, [this, &request] { drive(request); });
  }

  void attempt(Request& request) {
    const Reply reply = upstream(request);
    ++attempts;
    most_in_flight = std::max(most_in_flight, ++in_flight);
    events_.emplace(now + reply.takes, [this, &request, reply, number = ++request.attempts] {
      --in_flight;
      const Evidence refused{.fault = Fault::refused, .sent = false};
      Outcome outcome = assess(policy, reply.status == 0 ? refused : response(reply.status), {});
      outcome.hint = reply.hint;
      request.run.on_attempt_end({number, outcome, reply.status}, now);
      drive(request);
    });
  }

  std::optional<CircuitSettings> circuit_;
  std::multimap<TimePoint, std::function<void()>> events_;

 public:
  std::deque<Request> requests;  // last, since each may wake others as it goes
};

}  // namespace retry_proxy::test
