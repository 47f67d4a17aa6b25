#include "proxy/exchange/forwarding.hpp"

#include <algorithm>

#include "policies/credentials.hpp"
#include "proxy/exchange/addresses.hpp"
#include "proxy/exchange/chain.hpp"
#include "proxy/exchange/grpc_fields.hpp"

namespace retry_proxy {
namespace {

void add_forwarded_fields(Fields& fields, const Context& context) {
  const std::string_view ip = context.client.client_ip();
  if (!ip.empty() && !fields.contains("X-Forwarded-For")) {
    fields.add("X-Forwarded-For", ip);
  } else if (!ip.empty()) {
    fields.set("X-Forwarded-For", fields.join("X-Forwarded-For", ", ").append(", ").append(ip));
  }
  // An ingress in front knows better than we do what the client asked for.
  if (!fields.contains("X-Forwarded-Proto"))
    fields.add("X-Forwarded-Proto", context.request.secure ? "https" : "http");
  if (!fields.contains("X-Forwarded-Host") && !context.request.authority.empty()) {
    fields.add("X-Forwarded-Host", context.request.authority);
  }
}

// A pattern cannot search a body in a coding that we do not decode.
void keep_searchable_codings(Fields& fields) {
  if (!fields.contains("Accept-Encoding")) return;
  const std::string offered = fields.join("Accept-Encoding", ",");
  std::string kept;
  for (std::string_view list = offered; !list.empty();) {
    const std::string_view item = next_item(list);
    const std::string name = to_lower(trim(item.substr(0, item.find(';'))));
    if (name == "gzip" || name == "deflate" || name == "identity")
      kept.append(kept.empty() ? "" : ", ").append(item);
  }
  fields.set("Accept-Encoding", kept.empty() ? "identity" : kept);
}

// timeouts.total is left out, because it ends at the response's head and a server's deadline does not.
void update_grpc_timeout(Fields& fields, const Context& context, int attempt) {
  const TimePoint now = context.task.now();
  if (attempt == 1 && now - context.itinerary.arrived() < Duration{1}) return;
  const TimePoint deadline = context.itinerary.grpc_deadline();
  if (deadline != never) restate_grpc_timeout(fields, std::chrono::floor<Duration>(deadline - now));
}

void apply_edits(Fields& fields, const std::vector<config::HeaderEdit>& edits) {
  for (const auto& [name, value] : edits) {
    fields.remove(name);
    if (value && !iequals(name, "Host")) fields.add(name, *value);
  }
}

}  // namespace

RequestHead upstream_request(Context& context, const Destination& destination,
                             const config::Endpoint& endpoint, int attempt, TimePoint deadline) {
  const RequestHead& request = context.request;
  const config::Route& route = destination.route;
  const config::Upstream& upstream = destination.upstream;

  RequestHead head;
  head.method = request.method;
  head.target = target_to_send(request, route, endpoint);
  head.authority = authority_to_send(request, upstream, endpoint);
  head.secure = endpoint.tls;
  head.upgrade = request.upgrade;
  head.has_body = request.has_body;
  // HTTP/2 can send trailers after a body of stated length; HTTP/1.1 cannot.
  const bool announces_trailers =
      request.version == "2" && request.has_body && request.fields.contains("Trailer");
  if (!announces_trailers) head.content_length = request.content_length;

  Fields& fields = head.fields;
  fields.reserve(request.fields.size() + 6, request.fields.lines().size() + 256);
  fields.add(request.fields);
  if (!context.itinerary.shows_credentials_to(endpoint) && has_credentials(request)) {
    head.target = without_credentials(head.target);
    fields.remove_if(is_credential);
    context.observer.count(&RouteCounts::credentials_dropped);
  }
  if (has_body_patterns(route.retry)) keep_searchable_codings(fields);
  if (upstream.forwarded_headers) add_forwarded_fields(fields, context);
  fields.add("Via", std::string(request.version).append(" ").append(context.surroundings.via_name));
  if (const auto left = forwards_left(request)) fields.set("Max-Forwards", std::to_string(*left - 1));
  if (attempt > 1) fields.set("X-Retry-Attempt", std::to_string(attempt));
  if (attempt > 1 && context.grpc_form != GrpcForm::none)
    state_previous_grpc_attempts(fields, request, attempt - 1);
  if (deadline != never) update_grpc_timeout(fields, context, attempt);
  if (!endpoint.authorization.empty()) fields.set("Authorization", endpoint.authorization);
  apply_edits(fields, upstream.headers);
  // These come after the edits, so that an edge can remove an outsider's marks and still send its own.
  if (route.retry.chain) {
    const int mark = attempt > 1 ? attempt : earlier_attempt_of(request, route.upstream.get());
    if (mark > 1) mark_as_retry(fields, mark);
    if (deadline != never) state_time_left(fields, deadline - context.task.now());
  }
  return head;
}

std::optional<std::string_view> authorization_to_send(const RequestHead& request,
                                                      const config::Upstream& upstream) {
  if (const auto* edit = upstream.edit_of("Authorization")) return edit->value;
  std::optional<std::string_view> found;
  for (const Field field : request.fields) {
    if (iequals(field.name, "Authorization") && (!found || signs_connection_in(field.value)))
      found = field.value;
  }
  return found;
}

std::optional<std::uint64_t> forwards_left(const RequestHead& request) {
  using namespace std::string_view_literals;
  if (request.method != "OPTIONS"sv && request.method != "TRACE"sv) return std::nullopt;
  return parse_number<std::uint64_t>(request.fields.find("Max-Forwards").value_or(""));
}

bool has_looped(const Context& context) {
  return std::ranges::any_of(context.request.fields.find_all("Via"), [&](std::string_view via) {
    return via.find(context.surroundings.via_name) != std::string_view::npos;
  });
}

}  // namespace retry_proxy
