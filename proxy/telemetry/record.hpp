#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "policies/rare.hpp"
#include "policies/retry/retry_run.hpp"
#include "proxy/telemetry/waits.hpp"

namespace retry_proxy {

// What an attempt came to. With neither a status nor a fault, it was cancelled.
struct AttemptFacts {
  std::string_view upstream;  // the endpoint's URL
  std::string address;        // its IP address, if the URL has a name and one was chosen
  Elapsed took{0};
  int status = 0;
  int grpc_status = 0;
  Fault fault = Fault::none;
  bool stream_failed = false;  // before any content: by the fault, or else by an error event
  bool had_choice = false;     // of endpoints, so a reader would ask which it went to
  bool injected = false;       // `fault` failed it unsent, or delayed it
};

// One attempt, for the access log, the status page and traces.
struct AttemptNote {
  AttemptFacts facts;
  Waits before;                          // since the attempt before it, or the request's arrival
  Elapsed began{0};                      // after the request's arrival
  std::optional<Duration> wait;          // that was chosen after it
  int number = 0;                        // as in its Send
  std::string_view label = "cancelled";  // its outcome's
  bool is_fallback = false;              // it went to on_failure's upstream, and is not counted in `attempts`
  bool hinted = false;
  bool hedge = false;
  bool probe = false;
  bool echo = false;
};

// The part of a record that most requests leave empty.
struct RequestExtras {
  std::string_view fallback;
  std::string_view fail_over;
  std::string error;
  Elapsed command_took{0};                       // by on_failure's command
  std::vector<config::Header> response_headers;  // those that are logged, as the upstream sent them
};

// What became of one request. Its views point into the configuration or static storage.
struct RequestRecord {
  // Past this many attempts, the last note is that of the latest.
  static constexpr std::size_t most_notes = 1'000;

  TimePoint began;
  std::string_view route;
  std::string id;                   // under request_id; printable ASCII, but chosen by the client
  std::optional<int> grpc_status;   // that the client got
  std::optional<Elapsed> answered;  // when its head was sent, after the request's arrival
  Waits waited;                     // in all
  Waits after_attempts;             // the part of that which no attempt followed
  int status = 499;                 // nginx's word for a client that left before its answer
  int attempts = 0;
  std::optional<Stop> stop;
  bool failed = false;
  bool is_slow = false;  // by log.slower_than
  bool has_injection = false;
  std::vector<AttemptNote> notes;
  Rare<RequestExtras> extras;

  // Whether `access: failures` logs it, and the status page keeps it.
  bool is_eventful() const {
    // Under a rate limit most requests wait a little, which is no event.
    constexpr Duration long_in_queue{250};
    return attempts > 1 || failed || stop || !extras->fallback.empty() || grpc_status > 0 || is_slow ||
           has_injection || waited.hold >= Duration{1} || waited.at_gates() >= long_in_queue;
  }
};

}  // namespace retry_proxy
