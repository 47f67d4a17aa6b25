#pragma once

#include "proxy/exchange/address_map.hpp"

// Finds the addresses in a response's fields.
namespace retry_proxy {

// Turns every address that points at the upstream to point at the proxy. The fields keep their order, and
// every other byte of them is kept.
void rewrite_addresses(Fields& response, const Passage& passage);

}  // namespace retry_proxy
