#include "proxy/exchange/problems.hpp"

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

}  // namespace

Problem problem_of(const Failure& failure) {
  return {is_timeout(failure.fault) ? 504 : 502, proxy_error_of(failure.fault), failure.text()};
}

}  // namespace retry_proxy
