#pragma once

#include "proxy/exchange/context.hpp"

// How heads change on their way through.
namespace retry_proxy {

// Where an attempt goes.
struct Destination {
  const config::Route& route;
  const config::Upstream& upstream;
  Connector& connector;
};

RequestHead upstream_request(Context& context, const Destination& destination,
                             const config::Endpoint& endpoint, int attempt, TimePoint deadline);

// Of several lines, one that signs the connection in, since any of them may be the one that is read.
std::optional<std::string_view> authorization_to_send(const RequestHead& request,
                                                      const config::Upstream& upstream);

// How many more times Max-Forwards lets an OPTIONS or TRACE be passed on. Other methods have no such limit.
std::optional<std::uint64_t> forwards_left(const RequestHead& request);

// Whether the request has been through this process before.
bool has_looped(const Context& context);

}  // namespace retry_proxy
