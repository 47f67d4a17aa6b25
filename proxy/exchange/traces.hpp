#pragma once

#include "proxy/exchange/context.hpp"

// Where an exchange meets tracing. Only begin_trace() may be called for a request that has no trace.
namespace retry_proxy {

// Gives the context a trace if the request is sampled.
void begin_trace(Context& context, const config::Tracing& settings);
// Call it once the record is complete, and while the context still holds the routes that it points into.
void end_trace(Context& context);

}  // namespace retry_proxy
