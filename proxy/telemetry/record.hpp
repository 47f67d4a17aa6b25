#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "policies/retry/retry_run.hpp"

namespace retry_proxy {

using Elapsed = TimePoint::duration;

// What an attempt came to. With neither a status nor a fault, it was cancelled.
struct AttemptFacts {
  std::string_view upstream;  // the endpoint's URL
  std::string address;        // its IP address, if the URL has a name and one was chosen
  Elapsed took{0};
  int status = 0;
  int grpc_status = 0;
  Fault fault = Fault::none;
  bool stream_failed = false;  // before any content: by the fault, or else by an error event
  bool injected = false;       // `fault` failed it unsent, or delayed it
};

// The time that a request spent in the proxy with nothing on its way upstream, by the cause.
struct Waits {
  Elapsed backoff{0};
  Elapsed hold{0};   // an open circuit, a hint's pause or a planned one
  Elapsed quota{0};  // rate_limit
  Elapsed queue{0};  // concurrency or max_connections

  Elapsed at_gates() const { return hold + quota + queue; }
  Elapsed total() const { return backoff + at_gates(); }
};

// One attempt, for the access log, the status page and traces.
struct AttemptNote {
  AttemptFacts facts;
  Waits before;                          // since the attempt before it, or the request's arrival
  Elapsed began{0};                      // after the request's arrival
  Elapsed held{0};                       // by a gate, before it
  std::optional<Duration> wait;          // that was chosen after it
  int number = 0;                        // as in its Send
  std::string_view label = "cancelled";  // its outcome's
  bool is_fallback = false;              // it went to on_failure's upstream, and is not counted in `attempts`
  bool hinted = false;
  bool hedge = false;
  bool probe = false;
  bool echo = false;
};

// What became of one request. Its views point into the configuration or static storage.
struct RequestRecord {
  // Past this many attempts, the last note is that of the latest.
  static constexpr std::size_t most_notes = 1'000;

  TimePoint began;
  std::string_view route;
  std::string id;                   // under request_id; visible ASCII, but chosen by the client
  std::optional<int> grpc_status;   // that the client got
  std::optional<Elapsed> answered;  // when its head was sent, after the request's arrival
  Waits waited;                     // in all
  Waits after_attempts;             // the part of that which no attempt followed
  int status = 499;                 // nginx's word for a client that left before its answer
  int attempts = 0;
  bool failed = false;
  boost::container::small_vector<AttemptNote, 1> notes;
  std::optional<Stop> stop;
  std::string_view fallback;
  std::string_view fail_over;
  std::string error;

  // Whether `access: failures` logs it.
  bool is_eventful() const { return attempts > 1 || failed || stop || !fallback.empty(); }
};

}  // namespace retry_proxy
