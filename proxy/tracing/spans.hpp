#pragma once

#include "proxy/message/head.hpp"
#include "proxy/telemetry/record.hpp"
#include "proxy/tracing/span_queue.hpp"
#include "proxy/tracing/trace.hpp"

// Words a finished request as spans, by OpenTelemetry's conventions for HTTP and gRPC.
namespace retry_proxy::tracing {

struct FinishedRequest {
  using TargetToSend = std::string (*)(const RequestHead&, const config::Route&, const config::Endpoint&);

  const Trace& trace;
  const RequestHead& request;
  const RequestRecord& record;
  const config::Route* route;  // the last that it was on; null if none matched
  TargetToSend target_to_send;
  WallTime arrived;
  Elapsed took;
};

// Queues one span for the request and one for each attempt. None holds a query, a body or credentials.
void queue_spans(const FinishedRequest& finished, SpanQueue& queue);

}  // namespace retry_proxy::tracing
