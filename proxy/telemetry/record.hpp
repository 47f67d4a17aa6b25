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
  std::string_view upstream;
  Elapsed took{0};
  int status = 0;
  int grpc_status = 0;
  Fault fault = Fault::none;
  bool stream_failed = false;  // before any content: by the fault, or else by an error event
};

// One attempt, for the access log.
struct AttemptNote {
  AttemptFacts facts;
  Elapsed held{0};               // by a gate, before it
  std::optional<Duration> wait;  // after it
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
  int status = 499;  // nginx's word for a client that left before its answer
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
