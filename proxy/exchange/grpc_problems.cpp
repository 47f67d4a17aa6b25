#include "proxy/exchange/grpc_problems.hpp"

#include <algorithm>
#include <array>

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

// The time left is rounded down on its way to the server, whose timer may also be a little early.
constexpr Duration early_cancel_margin{5};
constexpr std::string_view http2_suggestion =
    "; the call was sent over HTTP/1.1, and a gRPC server needs http2: true on the upstream";

bool is_grpc_over_http1(const Context& context) {
  if (!context.is_grpc) return false;
  const config::Upstream& upstream = *context.route().upstream;
  return upstream.http2 == config::Http2::never ||
         (upstream.http2 == config::Http2::automatic &&
          std::ranges::none_of(upstream.endpoints, &config::Endpoint::tls));
}

}  // namespace

void blame_grpc_deadline(Problem& problem, const Context& context) {
  if (problem.grpc_status == grpc_cancelled &&
      context.task.now() + early_cancel_margin >= context.itinerary.grpc_deadline())
    problem.grpc_status = grpc_deadline_exceeded;
}

int status_of_unfinished_call(const Context& context) {
  // A client that times out just cancels, and its clock began before the call arrived.
  constexpr Duration longest_way_here{100};
  const TimePoint deadline = context.itinerary.grpc_deadline();
  if (deadline != never) {
    const Elapsed margin = std::clamp<Elapsed>((deadline - context.itinerary.arrived()) / 10,
                                               early_cancel_margin, longest_way_here);
    if (context.task.now() + margin >= deadline) return grpc_deadline_exceeded;
  }
  return context.client.watch_presence() == Presence::present ? grpc_unavailable : grpc_cancelled;
}

void suggest_http2(Problem& problem, const Failure& failure, const Context& context) {
  // Such a server sends its SETTINGS or nothing, and then closes with the request read or unread.
  const bool is_typical = failure.fault == Fault::malformed || failure.fault == Fault::closed_early ||
                          failure.fault == Fault::reset;
  if (is_typical && is_grpc_over_http1(context)) problem.detail += http2_suggestion;
}

std::optional<Problem> refusal_of_http1(const ResponseHead& response, const Context& context) {
  // A server refuses the version, or hands the call to its plain HTTP routes, which do not know it.
  static constexpr std::array statuses{400, 404, 405, 415, 426, 501, 505};
  const int status = response.status;
  if (!is_grpc_over_http1(context) || context.request.version != "2" ||
      std::ranges::count(statuses, status) == 0 || response.fields.contains("grpc-status"))
    return std::nullopt;
  return Problem{502, "http_protocol_error",
                 "the upstream answered " + std::to_string(status).append(http2_suggestion),
                 grpc_status_of_http(status)};
}

}  // namespace retry_proxy
