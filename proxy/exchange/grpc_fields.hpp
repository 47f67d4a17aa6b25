#pragma once

#include "policies/time.hpp"
#include "proxy/message/head.hpp"

// The metadata in which a gRPC call says how long it has, and how often it has been tried.
namespace retry_proxy {

inline constexpr std::string_view previous_grpc_attempts = "grpc-previous-rpc-attempts";

Timeout grpc_timeout_of(const RequestHead& request);

// Does nothing if there is no grpc-timeout to replace.
void restate_grpc_timeout(Fields& fields, Duration left);

// Adds the proxy's retries to those that the client says it has made, and puts the sum in `fields`.
void state_previous_grpc_attempts(Fields& fields, const RequestHead& request, int retries);

}  // namespace retry_proxy
