#include "proxy/server/admin.hpp"

#include "config/emit/emit.hpp"
#include "proxy/message/responder.hpp"
#include "proxy/telemetry/metrics.hpp"
#include "proxy/telemetry/status.hpp"

namespace retry_proxy {

// Generated from status_page.html.
extern const char* const status_page;

std::unique_ptr<Task> Admin::serve(ClientStream& stream) {
  Reply reply = reply_to(stream.request());
  reply.head.fields.add("Cache-Control", "no-store");
  reply.head.fields.add("X-Content-Type-Options", "nosniff");
  return std::make_unique<Responder>(loop_, stream, std::move(reply));
}

Reply Admin::reply_to(const RequestHead& request) {
  if (request.method != "GET" && request.method != "HEAD") {
    Reply reply = make_reply(problem_of(Refusal{405, "the admin port changes nothing"}));
    reply.head.fields.set("Allow", "GET, HEAD");
    return reply;
  }
  const std::string_view path = request.path();
  if (path == "/healthz") return make_reply(200, "text/plain", "ok\n");
  if (path == "/readyz") {
    return server_.is_ready() ? make_reply(200, "text/plain", "ready\n")
                              : make_reply(503, "text/plain", "draining\n");
  }
  if (path == "/metrics") {
    return make_reply(200, "text/plain; version=0.0.4; charset=utf-8", prometheus_text(server_.readings()));
  }
  if (path == "/config")
    return make_reply(200, "application/json", config::describe_as_text(server_.configuration()));
  if (path == "/status") return make_reply(200, "application/json", status_json(server_.readings()));
  if (path == "/") return make_reply(200, "text/html; charset=utf-8", status_page);
  return make_reply(problem_of(Refusal{404, "try /, /healthz, /readyz, /metrics or /config"}));
}

}  // namespace retry_proxy
