#pragma once

#include "policies/random.hpp"
#include "policies/retry/request_run.hpp"

// What passes between the World and the model of an upstream that a scenario plugs into it.
namespace retry_proxy::simulation {

// An attempt, as it reaches the upstream.
struct Call {
  std::size_t request = 0;  // counts from zero; a client that tries again makes a new one
  Send send;
  bool is_post = false;
  int path = 0;
  RequestKind kind = 0;
  RequestRun& run;
  // It is the same under every policy, so that a comparison of two is not a matter of luck.
  Random& luck;
};

// When and how the upstream ends an attempt.
struct Response {
  TimePoint at = never;
  int status = 200;
  Fault fault = Fault::none;  // if set, there is no status
  bool was_sent = true;
  bool is_refusal = false;    // the upstream did no work for it
  TimePoint look_at = never;  // when to call on_look(), if it is still unanswered
  std::optional<Duration> hint;
  QuotaReports quotas;
};

// How a client fared, over all its tries.
struct Visit {
  TimePoint arrived;
  TimePoint ended;
  bool succeeded = false;
  std::optional<Stop> stop;  // of its last try; client_gone if it ran out of patience
  int path = 0;
};

// An upstream. Each attempt that it is sent later comes to either on_attempt_end() or on_cancel().
class Service {
 public:
  virtual ~Service() = default;

  virtual Response on_send(const Call& call, TimePoint now) = 0;
  // The time has come for a response that is not a refusal, whether or not anybody still waits for it.
  virtual void on_work_done(TimePoint /*now*/) {}
  // The proxy has the response, or has timed the attempt out. The run hears of it next.
  virtual void on_attempt_end(std::size_t /*request*/, const AttemptEnd& /*end*/, TimePoint /*now*/) {}
  // The attempt lost a race, or its client left.
  virtual void on_cancel(std::size_t /*request*/, int /*attempt*/, TimePoint /*now*/) {}
  // Returns when to look again.
  virtual TimePoint on_look(std::size_t /*request*/, int /*attempt*/, RequestRun& /*run*/,
                            TimePoint /*now*/) {
    return never;
  }
  virtual void on_visit_end(const Visit& /*visit*/) {}
};

}  // namespace retry_proxy::simulation
