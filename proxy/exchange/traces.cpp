#include "proxy/exchange/traces.hpp"

#include "proxy/exchange/addresses.hpp"
#include "proxy/tracing/spans.hpp"

namespace retry_proxy {

void begin_trace(Context& context, const config::Tracing& settings) {
  context.trace =
      tracing::Trace::begin(context.client.request().fields, settings.sample, context.surroundings.random);
  if (context.trace) context.trace->client_ip = context.client.client_ip();
}

void end_trace(Context& context) {
  const RequestRecord& record = context.observer.record();
  const Elapsed took = context.task.now() - record.began;
  // The task's time may be stale by now, and would shift these spans against those of the services.
  const Elapsed since_arrival = context.task.loop().exact_now() - record.began;
  tracing::queue_spans({.trace = *context.trace,
                        .request = context.request,
                        .record = record,
                        .route = context.routes.empty() ? nullptr : &context.route(),
                        .target_to_send = target_to_send,
                        .arrived = std::chrono::system_clock::now() - since_arrival,
                        .took = took},
                       *context.surroundings.spans);
  context.trace.reset();
}

}  // namespace retry_proxy
