#include "proxy/exchange/itinerary.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "policies/credentials.hpp"
#include "proxy/exchange/chain.hpp"
#include "proxy/exchange/grpc_fields.hpp"

namespace retry_proxy {
namespace {

using config::Endpoint;
using config::Upstream;

std::string_view stated_host(const Upstream& upstream) {
  const config::HeaderEdit* edit = upstream.edit_of("Host");
  return edit != nullptr && edit->value ? *edit->value : std::string_view();
}

// One address can serve several companies, as an egress gateway does, and Host then tells them apart.
bool is_origin_of(const Upstream& known, const Upstream& other, const Endpoint& of_other) {
  const auto is_same = [&](const Endpoint& own) {
    return own.address == of_other.address && own.tls == of_other.tls;
  };
  return iequals(stated_host(known), stated_host(other)) && std::ranges::any_of(known.endpoints, is_same);
}

bool has_only_origins_of(const Upstream& known, const Upstream& other) {
  return std::ranges::all_of(other.endpoints,
                             [&](const Endpoint& endpoint) { return is_origin_of(known, other, endpoint); });
}

std::set<std::pair<std::string, std::string_view>> own_credentials(const Upstream& upstream) {
  std::set<std::pair<std::string, std::string_view>> credentials;
  for (const Endpoint& endpoint : upstream.endpoints) {
    if (!endpoint.authorization.empty()) credentials.emplace("authorization", endpoint.authorization);
  }
  for (const auto& [name, value] : upstream.headers) {
    if (value && is_credential(name)) credentials.emplace(to_lower(name), *value);
  }
  return credentials;
}

// A client's own timeouts count from when its request arrived.
Deadlines deadlines_of(const RequestHead& request, TimePoint arrived, TimePoint route_deadline) {
  Deadlines deadlines{.route = route_deadline, .client = expiry(arrived, grpc_timeout_of(request))};
  // The first comes from the Node SDKs of OpenAI and Anthropic, and the second from their Python ones.
  for (const std::string_view name : {"X-Stainless-Timeout", "X-Stainless-Read-Timeout"}) {
    const auto seconds = request.fields.find(name);
    const Timeout timeout = seconds ? parse_duration(std::string(*seconds) + "s") : std::nullopt;
    if (timeout > Duration::zero()) deadlines.sdk = std::min(deadlines.sdk, arrived + *timeout);
  }
  return deadlines;
}

}  // namespace

Leg Itinerary::enter(const config::Route& route, Target* target, bool may_have_acted, TimePoint now) {
  is_on_first_route_ = route_ == nullptr;
  if (is_on_first_route_) latest_ = {route.upstream.get()};
  before_route_ = latest_;
  return follow(route, target, may_have_acted, now);
}

Leg Itinerary::follow(const config::Route& route, Target* target, bool may_have_acted, TimePoint now) {
  route_ = &route;
  if (is_on_first_route_) home_ = route.upstream.get();
  if (!may_have_acted) witness_ = &route;
  has_alternative_ =
      has_alternative_ ||
      (route.has_on_failure() && !std::holds_alternative<config::FallbackResponse>(route.on_failure));
  Leg leg = move_to(route.upstream.get(), before_route_,
                    is_on_first_route_ || own_credentials(*route.upstream).empty(), now);
  leg.target = target;
  return leg;
}

Leg Itinerary::fall_back(const Deliver& otherwise, TimePoint now) {
  Leg leg = move_to(route_->fallback_upstream(), latest_, false, now);
  leg.otherwise = otherwise;
  return leg;
}

Leg Itinerary::move_to(const Upstream* upstream, Station from, bool trusts_strangers, TimePoint now) {
  // A file that is only explained may give its first route no upstream, so pointers are compared first.
  const auto stays_at = [upstream](const Station& station) {
    return station.upstream == upstream || has_only_origins_of(*station.upstream, *upstream);
  };
  const bool is_same_origin = stays_at(latest_);
  const bool is_trusted = stays_at(from) ? from.is_trusted : trusts_strangers;
  latest_ = {upstream, is_trusted || upstream->forward_credentials};
  // Each leg has its own timeouts.total, or it could never stand in for one that ran out of time.
  Leg leg{.policy = &route_->retry,
          .deadlines = deadlines_of(*request_, arrived_, expiry(now, route_->timeouts.total)),
          .is_harmless = may_always_resend(route_->retry, request_->method, false),
          .has_key = !idempotency_header_of(*request_, route_->retry, upstream).empty(),
          .is_same_origin = is_same_origin};
  if (!route_->retry.chain) return leg;
  const Upstream* edge = route_->upstream.get();
  leg.is_retry = earlier_attempt_of(*request_, edge) > 1;
  leg.deadlines.client = std::min(leg.deadlines.client, expiry(arrived_, time_allowed_for(*request_, edge)));
  return leg;
}

Alternative Itinerary::alternative(const config::Route* next) const {
  const config::OnFailure& action = route_->on_failure;
  if (std::holds_alternative<config::FallbackResponse>(action)) return {Handover::response};
  if (std::holds_alternative<config::FallbackCommand>(action)) return {Handover::command};
  if (const Upstream* other = route_->fallback_upstream()) return {Handover::upstream, knows_repeat(other)};
  if (std::holds_alternative<config::StopOnFailure>(action) || next == nullptr) return {};
  return {Handover::route, knows_repeat(next->upstream.get())};
}

bool Itinerary::knows_repeat(const Upstream* upstream) const {
  const Upstream* witness = witness_->upstream.get();
  if (upstream == nullptr || witness == nullptr) return false;
  const std::string_view key = idempotency_header_of(*request_, witness_->retry, witness);
  // Providers keep keys by account, so under other credentials even the same origin has never seen this one.
  return !key.empty() && upstream->edit_of(key) == nullptr && has_only_origins_of(*witness, *upstream) &&
         own_credentials(*witness) == own_credentials(*upstream);
}

bool Itinerary::shows_credentials_to(const Endpoint& endpoint) const {
  return latest_.is_trusted || is_origin_of(*home_, *latest_.upstream, endpoint);
}

TimePoint Itinerary::grpc_deadline() const { return expiry(arrived_, grpc_timeout_of(*request_)); }

bool has_credentials(const RequestHead& request) {
  for (const Field field : request.fields) {
    if (is_credential(field.name)) return true;
  }
  return without_credentials(request.target) != request.target;
}

std::string_view idempotency_header_of(const RequestHead& request, const RetryPolicy& policy,
                                       const Upstream* upstream) {
  for (const std::string& name : policy.idempotency_headers) {
    if (request.fields.find(name).value_or("").empty()) continue;
    if (upstream == nullptr || upstream->edit_of(name) == nullptr) return name;
  }
  return {};
}

}  // namespace retry_proxy
