#include "proxy/message/reply.hpp"

#include <fmt/chrono.h>

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>

#include "policies/grpc_status.hpp"
#include "proxy/message/grpc.hpp"

namespace retry_proxy {
namespace {

std::string_view grpc_type_for(const RequestHead& request, GrpcForm form) {
  if (form == GrpcForm::native) return "application/grpc";
  const bool wants_text =
      istarts_with(request.fields.find("Accept").value_or(""), "application/grpc-web-text");
  return form == GrpcForm::web_text || wants_text ? "application/grpc-web-text" : "application/grpc-web";
}

}  // namespace

void add_date(Fields& fields) {
  // Some upstreams never send one, so the text is made only once a second.
  thread_local std::time_t second = 0;
  thread_local std::string text;
  if (const std::time_t now = std::time(nullptr); std::exchange(second, now) != now)
    text = fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(now));
  fields.add("Date", text);
}

Reply make_reply(int status, std::string_view content_type, std::shared_ptr<const std::string> body) {
  Reply reply{.body = std::move(body)};
  reply.head.status = status;
  if (!is_bodiless(status)) {
    reply.head.content_length = reply.body->size();
    reply.head.has_body = !reply.body->empty();
  }
  add_date(reply.head.fields);
  if (!content_type.empty()) reply.head.fields.add("Content-Type", content_type);
  return reply;
}

Reply make_reply(int status, std::string_view content_type, std::string body) {
  return make_reply(status, content_type, std::make_shared<const std::string>(std::move(body)));
}

Problem problem_of(const Refusal& refusal) {
  return {refusal.status, "http_request_error", std::string(refusal.detail)};
}

int grpc_status_of(const Problem& problem) {
  if (problem.grpc_status) return *problem.grpc_status;
  switch (problem.status) {
    case 404:
    case 405: return grpc_unimplemented;
    case 408:
    case 504: return grpc_deadline_exceeded;
    case 429:
    case 431: return grpc_resource_exhausted;
    case 502:
    case 503: return grpc_unavailable;
    default: return grpc_internal;
  }
}

Reply make_reply(const Problem& problem, const RequestHead& request) {
  Reply reply;
  if (const GrpcForm form = grpc_form_of(request.fields); form != GrpcForm::none) {
    // With no message before it, a status goes in the head, in gRPC-Web too.
    reply = make_reply(200, grpc_type_for(request, form), "");
    add_grpc_status(reply.head.fields, grpc_status_of(problem), problem.detail);
  } else {
    // SDKs look in "error". Stripe's takes any JSON without it for a success, whatever the status.
    const boost::json::object error{
        {"type", "retry_proxy_error"}, {"code", problem.proxy_error}, {"message", problem.detail}};
    const boost::json::object body{{"type", "about:blank"},
                                   {"title", usual_reason_phrase(problem.status)},
                                   {"status", problem.status},
                                   {"detail", problem.detail},
                                   {"error", error}};
    reply = make_reply(problem.status, "application/problem+json", boost::json::serialize(body) + "\n");
  }
  if (problem.status == 405) reply.head.fields.add("Allow", usual_methods);
  reply.head.fields.add("Proxy-Status", fmt::format("retry-proxy; error={}", problem.proxy_error));
  return reply;
}

}  // namespace retry_proxy
