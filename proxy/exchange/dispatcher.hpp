#pragma once

#include <boost/container/small_vector.hpp>

#include "proxy/exchange/attempt.hpp"
#include "proxy/exchange/command_fallback.hpp"

namespace retry_proxy {

// Drives one request's RequestRun: starts the attempts and fallbacks that it asks for, sets the alarm for its
// waits, and tells it and the observer what happened. Whether and when to send is for the run alone to say.
// Destroying the dispatcher cancels its attempts and gives up its seat in a queue.
class Dispatcher final : private Requester {
 public:
  struct Result {
    Deliver ending;
    LastAttempt last;                  // on the last route
    std::unique_ptr<Answer> fallback;  // if on_failure gave one, it is the answer
  };

  // Begins on the context's route.
  explicit Dispatcher(Context& context);
  ~Dispatcher() override;

  // True once there is a result.
  bool poll();
  Result& result() { return result_; }
  // Takes a download that broke as one more failed attempt, and goes on, asking for the rest with `range`.
  void resume(const Failure& failure, Fields range);

 private:
  // Where the request took a detour.
  struct Fork {
    std::shared_ptr<const Route> route;
    Itinerary itinerary;
    Handover kind = Handover::none;
    bool has_gone_back = false;
    std::unique_ptr<Answer> other_answer;  // the failure at the detour's end, which is not asked for twice
  };

  // Returns whether an attempt ended that will be retried.
  bool poll_attempts();
  void start_attempt(const Send& send);
  bool end_attempt(std::unique_ptr<Attempt> attempt);
  void cancel_attempts();
  void note_end(const Attempt& attempt, std::string_view label, const Judgement& judgement);
  // Returns whether the request goes on to another leg.
  bool hand_over(const FallBack& action);
  void go_back(const GoBack& action);
  bool poll_command();
  void note_ending(const Deliver& ending);
  void follow_reload();
  const Route* next_route() const;
  bool is_falling_back() const { return run_.leg().otherwise.has_value(); }

  Duration draw(Duration low, Duration high) override;
  bool is_present(bool for_sure) override;
  bool can_resend(bool was_sent) const override { return context_.body.can_resend(was_sent); }
  bool can_race() const override;
  bool has_sent(int number) const override;
  bool is_injected(int number) const override;
  TimePoint drain_deadline() const override { return context_.surroundings.drain_deadline; }
  Alternative alternative() const override;
  std::function<void()> waker() override { return bell_.button(); }

  Context& context_;
  Doorbell bell_;
  RequestRun run_;
  boost::container::small_vector<std::unique_ptr<Attempt>, 1> racing_;
  std::unique_ptr<CommandFallback> command_;
  Result result_;
  std::unique_ptr<Fork> fork_;
  std::unique_ptr<const Fields> range_;
};

}  // namespace retry_proxy
