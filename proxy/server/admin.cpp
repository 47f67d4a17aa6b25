#include "proxy/server/admin.hpp"

#include "config/emit/emit.hpp"
#include "proxy/message/responder.hpp"
#include "proxy/status/overview.hpp"
#include "proxy/status/page.hpp"
#include "proxy/status/query.hpp"
#include "proxy/status/status_json.hpp"
#include "proxy/telemetry/metrics.hpp"

namespace retry_proxy {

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
    const Readings readings = server_.readings([](const config::Route&) { return true; });
    return make_reply(200, "text/plain; version=0.0.4; charset=utf-8", prometheus_text(readings));
  }
  if (path == "/config")
    return make_reply(200, "application/json", config::describe_as_text(server_.configuration()));
  if (path == "/status" || path == "/status/overview" || path == "/status/requests")
    return make_reply(200, "application/json", status_as_asked(request));
  if (path == "/") return status::page_reply();
  return make_reply(problem_of(Refusal{404, "try /, /healthz, /readyz, /metrics, /status or /config"}));
}

std::string Admin::status_as_asked(const RequestHead& request) {
  const status::Query query(request.target);
  const std::size_t limit = parse_number<std::size_t>(query.first("limit")).value_or(20);
  if (request.path() == "/status/requests")
    return requests_.find({query.first("search"), query.first("result"), limit});

  const bool is_whole = request.path() == "/status";
  status::View view{query.first("filter"), limit, query.all("open")};
  if (view.opened.size() > status::View::most_opened) view.opened.resize(status::View::most_opened);
  const Readings readings =
      server_.readings([&](const config::Route& route) { return is_whole || view.has_opened(route); });
  chronicle_.sample(readings);
  const status::Scene scene{readings, chronicle_, std::chrono::system_clock::now()};
  return is_whole ? status::status_json(scene) : status::overview_json(scene, view);
}

void Admin::sample() {
  const Readings readings = server_.readings({});
  chronicle_.sample(readings);
  sampler_.wake_at(loop_.now() + status::step_length - readings.uptime % status::step_length);
}

}  // namespace retry_proxy
