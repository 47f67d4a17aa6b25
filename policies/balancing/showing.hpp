#pragma once

#include <string>

#include "policies/retry/outcome.hpp"

namespace retry_proxy {

// What a request stands to lose at an endpoint that turns out to be bad.
enum class Stakes : std::uint8_t {
  read,        // a copy may run at any time, even after the client has its answer
  resendable,  // it can be retried, but a copy that ran late could undo a later write
  once,
};

// What an attempt showed of its endpoint.
enum class Showing : std::uint8_t {
  served,
  declined,  // an answer that blames the request, such as 404
  failed,
  unreachable,
  abandoned,  // it was cancelled with no answer
  nothing,    // the client or the proxy held it up
};

// How an attempt ended, for people: a response's status, or else a fault. It decides nothing.
struct Sign {
  std::uint16_t status = 0;
  std::uint8_t grpc_status = 0;
  Fault fault = Fault::none;
};

// ", the last with status 503", or nothing if the sign is blank.
std::string the_last_with(Sign sign);

// A server's error counts against its endpoint even where the route would not retry it.
inline Showing showing_of(const Outcome& outcome, int status, int grpc_status = 0) {
  if (!outcome.failed) return Showing::served;
  if (status == 0) return outcome.reach == Reach::not_sent ? Showing::unreachable : Showing::failed;
  // These are UNKNOWN, INTERNAL and DATA_LOSS, which gRPC sends where HTTP would send 500.
  const bool is_grpc_error = grpc_status == 2 || grpc_status == 13 || grpc_status == 15;
  const bool is_server_error = is_grpc_error || status == 504 || outcome.label == "server_error";
  return outcome.retryable || is_server_error ? Showing::failed : Showing::declined;
}

}  // namespace retry_proxy
