#pragma once

#include "config/config.hpp"
#include "proxy/message/head.hpp"

// Turns the addresses that a client knows into the upstream's. address_fields.hpp turns them back.
namespace retry_proxy {

std::string_view stripped_prefix(const config::Route& route);
// Puts one prefix in place of another. What follows it may be empty or only a query.
std::string rebased(std::string_view target, std::string_view old_prefix, std::string_view new_prefix);

std::string target_to_send(const RequestHead& request, const config::Route& route,
                           const config::Endpoint& endpoint);
const std::string& authority_to_send(const RequestHead& request, const config::Upstream& upstream,
                                     const config::Endpoint& endpoint);

}  // namespace retry_proxy
