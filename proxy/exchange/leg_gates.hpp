#pragma once

#include "proxy/exchange/context.hpp"

// Completes an itinerary's leg with the limits that the present route, or its fallback upstream, is under.
// Only a leg that holds, paces or fails over pays to learn who is asking.
namespace retry_proxy {

Leg with_gates(const Context& context, Leg leg);
Leg with_fallback_gates(const Context& context, Leg leg);

}  // namespace retry_proxy
