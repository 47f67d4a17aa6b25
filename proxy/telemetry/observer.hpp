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
  void on_id(std::string_view id) { record_.id = id; }
  // These two may repeat for as long as the wait lasts.
  void on_backoff(TimePoint now) { await(&Waits::backoff, now); }
  void on_hold(const Hold& hold, TimePoint now);
  void on_send(const Send& send, bool is_fallback, TimePoint now);
  void on_injection(const config::Injection& fault);
  // The attempt spent its first moments waiting for room under max_connections.
  void on_connection_wait(int number, Elapsed time);
  // `label` is the outcome's, or "cancelled".
  void on_attempt_end(int number, AttemptFacts&& facts, std::string_view label, const Judgement& judgement);
  void on_break(Fault fault, std::string_view label, const Judgement& judgement);
  // The attempts on this route are over.
  void on_ending(const Deliver& ending, TimePoint now);
  // The client or a shutdown ended the request. After the commit point that is not giving up on retries.
  void on_interruption(Stop reason, bool is_committed, TimePoint now);
  void on_fail_over(FailOverCause cause);
  void on_going_back(std::string_view route, RouteCounters& counters);
  void on_fallback(Handover kind);
  void on_fallback_failure(const std::string& why) {
    record_.extras.edit().error = "the fallback failed: " + why;
  }
  // The proxy answers with an error of its own, or breaks the response off.
  void on_error(const std::string& why);
  void on_command_end(Elapsed took) { record_.extras.edit().command_took = took; }
  void on_logged_header(std::string_view name, std::string_view value);
  void on_commit(int status, TimePoint now);
  void on_grpc_status(int status);
  void on_finish(TimePoint now, Timeout slower_than);
  // For the events that are only counted.
  void count(std::uint64_t RouteCounts::*counter);

  const RequestRecord& record() const { return record_; }
  RouteCounters& counters() const { return *counters_; }

 private:
  // Ends the wait that is under way, and begins one with this cause unless it is null.
  void await(Elapsed Waits::*cause, TimePoint now) {
    if (cause != awaited_) change_wait(cause, now);
  }
  void change_wait(Elapsed Waits::*cause, TimePoint now);
  void count_wait(Elapsed Waits::*cause, Elapsed time);
  AttemptNote& note_of(int number);
  void note_retry(AttemptNote& note, std::string_view label, const Judgement& judgement);

  RequestRecord record_;
  RouteCounters* counters_;
  std::optional<GaugeHold> gauge_;
  Elapsed Waits::*awaited_ = nullptr;
  TimePoint awaited_since_;
};

}  // namespace retry_proxy
