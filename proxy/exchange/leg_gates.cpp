#include "proxy/exchange/leg_gates.hpp"

#include "proxy/exchange/caller.hpp"

namespace retry_proxy {
namespace {

void put_under(Concurrency* concurrency, const RequestHead& request, Leg& leg) {
  leg.concurrency = concurrency;
  if (concurrency != nullptr) leg.kind = kind_of(request.method, request.path());
}

Caller caller_at(const config::Upstream& upstream, const Context& context) {
  return caller_of(context.request, context.client.client_ip(), upstream,
                   context.itinerary.shows_credentials_to(upstream.endpoints.front()));
}

}  // namespace

Leg with_gates(const Context& context, Leg leg) {
  const config::Route& route = context.route();
  put_under(context.routes.back()->concurrency.get(), context.request, leg);
  leg.quotas = context.routes.back()->quotas.get();
  if (route.holds_requests()) leg.max_hold = route.circuit_breaker->max_hold;
  const bool fails_over = route.retry.fails_over();
  if (fails_over) leg.kind = kind_of(context.request.method, context.request.path());
  if (leg.max_hold || leg.quotas != nullptr || fails_over) leg.caller = caller_at(*route.upstream, context);
  return leg;
}

Leg with_fallback_gates(const Context& context, Leg leg) {
  const Route& route = *context.routes.back();
  put_under(route.fallback_concurrency.get(), context.request, leg);
  leg.quotas = route.fallback_quotas.get();
  if (leg.quotas != nullptr) leg.caller = caller_at(*context.route().fallback_upstream(), context);
  return leg;
}

}  // namespace retry_proxy
