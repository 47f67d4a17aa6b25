#include "proxy/exchange/leg_gates.hpp"

#include "proxy/exchange/caller.hpp"

namespace retry_proxy {
namespace {

RequestKind kind_in(const Context& context) {
  return kind_of(context.request.method, context.request.path());
}

Caller caller_at(const config::Upstream& upstream, const Context& context) {
  return caller_of(context.request, context.client.client_ip(), upstream,
                   context.itinerary.shows_credentials_to(upstream.endpoints.front()));
}

}  // namespace

Leg with_gates(const Context& context, Leg leg) {
  const config::Route& route = context.route();
  leg.concurrency = context.routes.back()->concurrency.get();
  leg.quotas = context.routes.back()->quotas.get();
  if (route.holds_requests()) leg.max_hold = route.circuit_breaker->max_hold;
  const bool fails_over = route.retry.fails_over();
  if (leg.concurrency != nullptr || fails_over) leg.kind = kind_in(context);
  if (leg.max_hold || leg.quotas != nullptr || fails_over) leg.caller = caller_at(*route.upstream, context);
  return leg;
}

Leg with_fallback_gates(const Context& context, Leg leg) {
  const Route& route = *context.routes.back();
  leg.concurrency = route.fallback_concurrency.get();
  if (leg.concurrency != nullptr) leg.kind = kind_in(context);
  leg.quotas = route.fallback_quotas.get();
  if (leg.quotas != nullptr) leg.caller = caller_at(*context.route().fallback_upstream(), context);
  return leg;
}

}  // namespace retry_proxy
