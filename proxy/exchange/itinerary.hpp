#pragma once

#include "config/config.hpp"
#include "policies/retry/actions.hpp"
#include "proxy/message/head.hpp"

namespace retry_proxy {

// Where one request has been, over all its routes. It turns the request and the configuration into the legs
// that a RequestRun decides on, for the proxy and for `explain` alike. A client's credentials must go only
// where they were meant to.
class Itinerary {
 public:
  // The request, and every route given later, must outlive this.
  Itinerary(const RequestHead& request, TimePoint arrived) : request_(&request), arrived_(arrived) {}

  // For the first route, and for each that `continue` leads to. The run says whether it `may_have_acted`.
  Leg enter(const config::Route& route, Target* target, bool may_have_acted, TimePoint now);
  // For what a reload has made of the present route.
  Leg follow(const config::Route& route, Target* target, bool may_have_acted, TimePoint now);
  // For the present route's fallback upstream.
  Leg fall_back(const Deliver& otherwise, TimePoint now);

  // What on_failure offers. `next` is the route that `continue` would lead to, if there is one.
  Alternative alternative(const config::Route* next) const;
  // Whether this upstream would know the request for a repeat of one that may have had its effect.
  bool knows_repeat(const config::Upstream* upstream) const;
  // Whether a route has been entered whose on_failure sends requests elsewhere.
  bool has_alternative() const { return has_alternative_; }
  bool is_on_first_route() const { return is_on_first_route_; }
  // The endpoint is one of the latest upstream's.
  bool shows_credentials_to(const config::Endpoint& endpoint) const;
  TimePoint arrived() const { return arrived_; }
  TimePoint grpc_deadline() const;

 private:
  struct Station {
    const config::Upstream* upstream = nullptr;
    bool is_trusted = true;  // with the client's credentials
  };

  Leg move_to(const config::Upstream* upstream, Station from, bool trusts_strangers, TimePoint now);

  const RequestHead* request_;
  TimePoint arrived_;
  const config::Route* route_ = nullptr;
  const config::Route* witness_ = nullptr;  // where it had its effect, if it has had one
  const config::Upstream* home_ = nullptr;  // the one that the client's credentials are for
  Station latest_;
  // What came before the present route. A reload judges the route again from there, so it can withdraw trust.
  Station before_route_;
  bool is_on_first_route_ = true;
  bool has_alternative_ = false;
};

bool has_credentials(const RequestHead& request);

// The header that holds the request's idempotency key, or empty. It counts only if it reaches the upstream.
std::string_view idempotency_header_of(const RequestHead& request, const RetryPolicy& policy,
                                       const config::Upstream* upstream);

}  // namespace retry_proxy
