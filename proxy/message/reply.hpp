#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/message/head.hpp"

// Builds the responses that come from the proxy itself and not from an upstream.
namespace retry_proxy {

// A whole response that the proxy makes itself. Its body is never null, and is shared so that a fixed answer
// is not copied for each request.
struct Reply {
  ResponseHead head;
  std::shared_ptr<const std::string> body;
};

inline constexpr std::string_view usual_methods = "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS";

void add_date(Fields& fields);

// These add Date and the length. An empty content type is left out.
Reply make_reply(int status, std::string_view content_type, std::shared_ptr<const std::string> body);
Reply make_reply(int status, std::string_view content_type, std::string body);

// One of the proxy's own errors.
struct Problem {
  int status = 502;
  std::string_view proxy_error;  // RFC 9209's name for it
  std::string detail;
  std::optional<int> grpc_status;  // if not the one that goes with `status`
};

Problem problem_of(const Refusal& refusal);
int grpc_status_of(const Problem& problem);

// Words the problem as application/problem+json (RFC 9457), or as a status if the request is a gRPC call.
Reply make_reply(const Problem& problem, const RequestHead& request = {});

}  // namespace retry_proxy
