#include "proxy/tracing/spans.hpp"

#include <algorithm>
#include <array>

#include "policies/grpc_status.hpp"
#include "proxy/tracing/otlp_json.hpp"
#include "proxy/tracing/span_errors.hpp"

namespace retry_proxy::tracing {
namespace {

// A request's spans enter the queue together, so that it keeps all or none, unless they are larger than this.
constexpr std::size_t largest_group = 32 << 10;

bool is_known_method(std::string_view method) {
  static constexpr std::array<std::string_view, 10> known{"GET",     "POST",  "PUT",   "DELETE", "HEAD",
                                                          "OPTIONS", "PATCH", "QUERY", "TRACE",  "CONNECT"};
  return std::ranges::find(known, method) != known.end();
}

// The convention wants a template, and never the client's own path.
std::string template_of(const config::Route* route) {
  if (route == nullptr) return {};
  const config::Match& match = route->match;
  return !match.path.empty() || match.prefix.empty() ? match.path : match.prefix + "/*";
}

const config::Endpoint& endpoint_of(const AttemptNote& note, const config::Route& route) {
  const auto& endpoints = (note.is_fallback ? *route.fallback_upstream() : *route.upstream).endpoints;
  const auto found = std::ranges::find(endpoints, note.facts.upstream, &config::Endpoint::url);
  return found != endpoints.end() ? *found : endpoints.front();
}

std::string_view view_of(const SpanId& id) { return {id.data(), id.size()}; }

class RequestSpans {
 public:
  RequestSpans(const FinishedRequest& finished, SpanWriter& out);
  void write_request();
  void write_attempt(const AttemptNote& note, std::size_t earlier_attempts);

 private:
  void begin(SpanKind kind, int key, std::string_view name, Elapsed began, Elapsed took);
  void add_waits(const Waits& waits);
  void add_host();
  void add_destination(const config::Route& route, const AttemptNote& note);

  const FinishedRequest& finished_;
  const RequestHead& request_ = finished_.request;
  const RequestRecord& record_ = finished_.record;
  SpanWriter& out_;
  SpanId own_id_ = finished_.trace.span_id();
  std::string trace_state_ = trace_state_of(request_.fields);
  bool has_known_method_ = is_known_method(request_.method);
  std::string_view name_ = has_known_method_ ? std::string_view(request_.method) : "HTTP";
  std::string_view rpc_service_;
  std::string_view rpc_method_;
};

RequestSpans::RequestSpans(const FinishedRequest& finished, SpanWriter& out)
    : finished_(finished), out_(out) {
  const std::string_view path = request_.path();
  const std::size_t slash = path.rfind('/');
  // A method that no server has is the client's invention, and would multiply the names of spans.
  if (!record_.grpc_status || record_.grpc_status == grpc_unimplemented || slash == 0 ||
      slash == std::string_view::npos)
    return;
  const std::size_t start = path.rfind('/', slash - 1) + 1;
  name_ = path.substr(start);
  rpc_service_ = path.substr(start, slash - start);
  rpc_method_ = path.substr(slash + 1);
}

void RequestSpans::begin(SpanKind kind, int key, std::string_view name, Elapsed began, Elapsed took) {
  const Trace& trace = finished_.trace;
  const SpanId id = trace.span_id(key);
  out_.begin({.trace_id = trace.id(),
              .span_id = view_of(id),
              .parent_id = kind == SpanKind::server ? trace.parent_id() : view_of(own_id_),
              .trace_state = trace_state_,
              .name = name,
              .kind = kind,
              .start = finished_.arrived + began,
              .took = took});
  out_.add_text("http.request.method", has_known_method_ ? std::string_view(request_.method) : "_OTHER");
  if (!has_known_method_) out_.add_text("http.request.method_original", request_.method);
  if (!record_.grpc_status) return;
  out_.add_text("rpc.system", "grpc");
  out_.add_text("rpc.service", rpc_service_);
  out_.add_text("rpc.method", rpc_method_);
}

void RequestSpans::add_waits(const Waits& waits) {
  out_.add_milliseconds("retry_proxy.wait.backoff_ms", waits.backoff);
  out_.add_milliseconds("retry_proxy.wait.hold_ms", waits.hold);
  out_.add_milliseconds("retry_proxy.wait.quota_ms", waits.quota);
  out_.add_milliseconds("retry_proxy.wait.queue_ms", waits.queue);
}

void RequestSpans::add_host() {
  const std::string_view authority = request_.authority;
  const std::string_view host = without_port(authority);
  if (host.empty()) return;
  out_.add_text("server.address", without_brackets(host));
  const std::string_view port = authority.substr(std::min(host.size() + 1, authority.size()));
  out_.add_number("server.port", parse_number<std::uint16_t>(port).value_or(request_.secure ? 443 : 80));
}

void RequestSpans::write_request() {
  const std::string route = template_of(finished_.route);
  const bool names_route = !route.empty() && rpc_method_.empty();
  begin(SpanKind::server, 0, names_route ? std::string(name_) + ' ' + route : std::string(name_), {},
        finished_.took);
  out_.add_text("url.scheme", request_.secure ? "https" : "http");
  out_.add_text("url.path", request_.path());
  out_.add_text("http.route", route);
  if (record_.answered) out_.add_number("http.response.status_code", record_.status);
  if (record_.grpc_status) out_.add_number("rpc.grpc.status_code", *record_.grpc_status);
  add_host();
  out_.add_text("client.address", finished_.trace.client_ip);
  out_.add_text("network.protocol.version", request_.version);
  out_.add_text("user_agent.original", request_.fields.find("User-Agent").value_or(""));

  out_.add_text("retry_proxy.route", record_.route);
  out_.add_text("retry_proxy.request_id", record_.id);
  out_.add_number("retry_proxy.attempts", record_.attempts);
  add_waits(record_.waited);
  if (record_.stop) out_.add_text("retry_proxy.stop", name_of(*record_.stop));
  out_.add_text("retry_proxy.fallback", record_.extras->fallback);
  out_.add_milliseconds("retry_proxy.command_ms", record_.extras->command_took);
  out_.add_text("retry_proxy.fail_over", record_.extras->fail_over);
  out_.add_flag("retry_proxy.injected", record_.has_injection);
  out_.add_text("retry_proxy.error", record_.extras->error);
  out_.end(error_type_of(record_), record_.extras->error);
}

void RequestSpans::add_destination(const config::Route& route, const AttemptNote& note) {
  const config::Endpoint& endpoint = endpoint_of(note, route);
  const std::string target = finished_.target_to_send(request_, route, endpoint);
  std::string url = (endpoint.tls ? "https://" : "http://") + endpoint.authority;
  if (target != "*") url.append(target, 0, target.find('?'));
  out_.add_text("url.full", url);
  const config::Address& address = endpoint.address;
  if (!address.unix_path.empty()) {
    out_.add_text("server.address", address.unix_path);
    return out_.add_text("network.transport", "unix");
  }
  out_.add_text("server.address", address.host);
  out_.add_number("server.port", address.port);
  if (note.facts.address.empty()) return;
  out_.add_text("network.peer.address", note.facts.address);
  out_.add_number("network.peer.port", endpoint.proxy ? endpoint.proxy->address.port : address.port);
}

void RequestSpans::write_attempt(const AttemptNote& note, std::size_t earlier_attempts) {
  const int key = attempt_key(note.number, note.is_fallback);
  const config::Route& route = finished_.trace.route_of(key);
  const std::optional<int> grpc_status = grpc_status_of(note, record_);
  begin(SpanKind::client, key, name_, note.began, note.facts.took);
  add_destination(route, note);
  if (earlier_attempts > 0)
    out_.add_number("http.request.resend_count", static_cast<std::int64_t>(earlier_attempts));
  if (note.facts.status != 0) out_.add_number("http.response.status_code", note.facts.status);
  if (grpc_status) out_.add_number("rpc.grpc.status_code", *grpc_status);

  out_.add_text("retry_proxy.route", route.name);
  out_.add_text("retry_proxy.outcome", note.label);
  add_waits(note.before);
  out_.add_flag("retry_proxy.hinted", note.hinted);
  out_.add_flag("retry_proxy.hedge", note.hedge);
  out_.add_flag("retry_proxy.probe", note.probe);
  out_.add_flag("retry_proxy.echo", note.echo);
  out_.add_flag("retry_proxy.resume", record_.answered && note.began > *record_.answered);
  out_.add_text("retry_proxy.fallback", note.is_fallback ? "upstream" : "");
  out_.add_flag("retry_proxy.injected", note.facts.injected);
  out_.end(error_type_of(note, grpc_status));
}

}  // namespace

void queue_spans(const FinishedRequest& finished, SpanQueue& queue) {
  const auto& notes = finished.record.notes;
  // The record has no note of some attempts, if there were very many.
  const std::size_t attempts = notes.empty() ? 0 : std::max<std::size_t>(notes.size(), notes.back().number);
  if (attempts > notes.size()) queue.count(&SpanCounts::too_many_attempts, attempts - notes.size());
  if (queue.turns_away(1 + notes.size())) return;

  SpanWriter out;
  RequestSpans spans(finished, out);
  spans.write_request();
  for (std::size_t i = 0; i < notes.size(); ++i) {
    if (out.text().size() > largest_group) {
      queue.add(out.text(), out.count());
      out.clear();
    }
    spans.write_attempt(notes[i], i + 1 < notes.size() ? i : attempts - 1);
  }
  queue.add(out.text(), out.count());
}

}  // namespace retry_proxy::tracing
