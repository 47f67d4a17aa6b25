#include "proxy/exchange/problems.hpp"

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

std::string_view proxy_error_of(Fault fault) {
  switch (fault) {
    case Fault::lookup_failed: return "dns_error";
    case Fault::refused: return "connection_refused";
    case Fault::unreachable: return "destination_ip_unroutable";
    case Fault::reset:
    case Fault::closed_early:
    case Fault::stream_refused: return "connection_terminated";
    case Fault::malformed: return "http_protocol_error";
    case Fault::headers_too_large: return "http_response_header_section_size";
    case Fault::tls_failed: return "tls_protocol_error";
    case Fault::certificate_rejected: return "tls_certificate_error";
    case Fault::egress_denied: return "http_request_denied";
    case Fault::egress_failed: return "destination_unavailable";
    case Fault::connect_timeout: return "connection_timeout";
    case Fault::attempt_timeout: return "http_response_timeout";
    case Fault::content_timeout:
    case Fault::idle_timeout: return "connection_read_timeout";
    case Fault::out_of_resources:
    case Fault::none: break;
  }
  return "proxy_internal_error";
}

// This is the table in gRPC's PROTOCOL-HTTP2.md.
int grpc_status_of_reset(std::uint32_t code) {
  enum : std::uint32_t { refused_stream = 7, cancel = 8, enhance_your_calm = 11, inadequate_security = 12 };
  switch (code) {
    case refused_stream: return grpc_unavailable;
    case cancel: return grpc_cancelled;
    case enhance_your_calm: return grpc_resource_exhausted;
    case inadequate_security: return grpc_permission_denied;
    default: return grpc_internal;
  }
}

// What a gRPC library would make of the failure, where the proxy's HTTP status would say something else.
std::optional<int> direct_grpc_status_of(const Failure& failure) {
  if (failure.reset_code) return grpc_status_of_reset(*failure.reset_code);
  if (failure.fault == Fault::headers_too_large) return grpc_resource_exhausted;
  if (failure.fault == Fault::connect_timeout) return grpc_unavailable;
  return std::nullopt;
}

}  // namespace

Problem problem_of(const Failure& failure) {
  return {is_timeout(failure.fault) ? 504 : 502, proxy_error_of(failure.fault), failure.text(),
          direct_grpc_status_of(failure)};
}

}  // namespace retry_proxy
