#pragma once

#include "proxy/exchange/context.hpp"
#include "proxy/message/reply.hpp"

// What the circumstances of a gRPC call add to the proxy's errors.
namespace retry_proxy {

// What the client's library makes of a call that ends before it is sent a status.
int status_of_unfinished_call(const Context& context);

// A server resets a call whose time is up with CANCEL, which libraries then report as DEADLINE_EXCEEDED.
void blame_grpc_deadline(Problem& problem, const Context& context);

// Names `http2: true` if the failure may be that of a server which was spoken to in HTTP/1.1.
void suggest_http2(Problem& problem, const Failure& failure, const Context& context);
// The same for a response. A library hides an HTTP error's body, so this is to be sent instead.
std::optional<Problem> refusal_of_http1(const ResponseHead& response, const Context& context);

}  // namespace retry_proxy
