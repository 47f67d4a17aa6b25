#pragma once

#include "config/config.hpp"
#include "proxy/message/head.hpp"

// Turns the addresses that a client knows into the upstream's, and back.
namespace retry_proxy {

std::string target_to_send(const RequestHead& request, const config::Route& route,
                           const config::Endpoint& endpoint);
const std::string& authority_to_send(const RequestHead& request, const config::Upstream& upstream,
                                     const config::Endpoint& endpoint);

// Turns a Location that points at the upstream to point at the proxy.
void rewrite_addresses(Fields& response, const RequestHead& request, const config::Route& route,
                       const config::Upstream& upstream, const config::Endpoint& endpoint);

}  // namespace retry_proxy
