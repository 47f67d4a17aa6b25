#pragma once

#include "policies/retry/actions.hpp"
#include "proxy/telemetry/counters.hpp"
#include "proxy/telemetry/record.hpp"

namespace retry_proxy {

// Is told of each event in one request, and feeds the access log's record and the route's counters. It
// decides nothing: its record may be reported, as in the X-Retry headers, but must never steer a retry.
class Observer {
 public:
  // All counters that it is given must outlive it.
  Observer(TimePoint began, RouteCounters& unrouted) : record_{.began = began}, counters_(&unrouted) {}

  void on_route(std::string_view name, RouteCounters& counters);
  void on_hold(const Hold& hold, TimePoint now);
  void on_send(const Send& send, TimePoint now);
  // `label` is the outcome's, or "cancelled".
  void on_attempt_end(int number, const AttemptFacts& facts, std::string_view label,
                      const Judgement& judgement);
  void on_break(Fault fault, std::string_view label, const Judgement& judgement);
  // The attempts on this route are over.
  void on_ending(const Deliver& ending);
  // The client or a shutdown ended the request. After the commit point that is not giving up on retries.
  void on_interruption(Stop reason, bool is_committed);
  void on_fail_over(FailOverCause cause);
  void on_going_back(std::string_view route, RouteCounters& counters);
  void on_fallback(Handover kind);
  void on_fallback_failure(const std::string& why) { record_.error = "the fallback failed: " + why; }
  // The proxy answers with an error of its own, or breaks the response off.
  void on_error(const std::string& why);
  void on_commit(int status) { record_.status = status; }
  void on_finish(TimePoint now);
  // For the events that are only counted.
  void count(std::uint64_t RouteCounts::*counter);

  const RequestRecord& record() const { return record_; }

 private:
  void note_retry(AttemptNote& note, std::string_view label, const Judgement& judgement);

  RequestRecord record_;
  RouteCounters* counters_;
  std::optional<GaugeHold> gauge_;
  TimePoint held_since_ = never;
};

}  // namespace retry_proxy
