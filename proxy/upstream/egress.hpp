#pragma once

#include <optional>

#include "config/config.hpp"
#include "proxy/message/head.hpp"
#include "proxy/net/failure.hpp"

// What is said to an egress proxy that forwards plain HTTP, and what its answers mean. Tunnels are in
// egress_dial.hpp. No failure holds the proxy's credentials or its own words.
namespace retry_proxy {

// Where connections for the upstream go. Only this name may be looked up.
inline const config::Address& first_hop(const config::Address& upstream,
                                        const std::optional<config::EgressProxy>& proxy) {
  return proxy ? proxy->address : upstream;
}

// Returns the request in absolute form, with the proxy's credentials. It must never be sent into a tunnel.
RequestHead forwarded_request(RequestHead request, const config::Address& upstream,
                              const config::EgressProxy& proxy);

// Returns the failure that a response stands for, if the proxy made it and not the upstream. `has_content`
// says that the request had a body of at least one byte.
std::optional<Failure> egress_failure_in(const ResponseHead& response, const config::EgressProxy& proxy,
                                         bool has_content);

// Whether the proxy will close the connection after this response, although it does not say so.
bool closes_unannounced(const ResponseHead& response);

// The proxy has answered with this status instead of doing what it was asked. It counts as not sent.
Failure egress_refusal(const config::EgressProxy& proxy, int status);
// Blames the proxy for a failure on the way to it. It counts as not sent.
Failure egress_failure(const config::EgressProxy& proxy, const Failure& cause);

}  // namespace retry_proxy
