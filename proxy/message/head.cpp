#include "proxy/message/head.hpp"

#include <algorithm>
#include <boost/beast/http/status.hpp>
#include <ostream>  // Beast 1.81 uses it without including it

#include "proxy/message/grpc.hpp"

namespace retry_proxy {
namespace {

bool is_authority_char(char c) {
  const char lower = to_lower(c);
  return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') ||
         std::string_view(".:-[]_~%!$&'()*+,;=").find(c) != std::string_view::npos;
}

}  // namespace

bool RequestHead::is_grpc() const { return grpc_form_of(fields) == GrpcForm::native; }

std::string_view ResponseHead::reason_phrase() const {
  return reason.empty() ? usual_reason_phrase(status) : reason;
}

std::string_view usual_reason_phrase(int status) {
  namespace http = boost::beast::http;
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  return known == http::status::unknown ? std::string_view() : std::string_view(http::obsolete_reason(known));
}

std::string_view media_type(const Fields& fields) {
  std::string_view value = fields.find("Content-Type").value_or("");
  return next_item(value, ';');
}

bool is_hop_by_hop(std::string_view name) {
  // Unlike a loop over a table, this compiles to a test of the length. It runs for every field.
  const auto is_one_of = [name](auto... others) { return (iequals(name, others) || ...); };
  using namespace std::string_view_literals;
  return is_one_of("Connection"sv, "Content-Length"sv, "Keep-Alive"sv, "Transfer-Encoding"sv, "TE"sv,
                   "Upgrade"sv, "HTTP2-Settings"sv, "Proxy-Connection"sv, "Proxy-Authorization"sv,
                   "Proxy-Authenticate"sv);
}

std::optional<Refusal> find_fault(const RequestHead& request) {
  if (request.method == "CONNECT") return Refusal{405, "CONNECT is not served: this is a reverse proxy"};
  const bool asks_about_server = request.target == "*" && request.method == "OPTIONS";
  // Servers disagree on whether a "#" ends the path, and so on where its dot segments lead.
  if (!(request.target.starts_with('/') || asks_about_server) ||
      request.path().find('#') != std::string_view::npos) {
    return Refusal{400, "the request target is not a path"};
  }
  if (!std::ranges::all_of(request.authority, is_authority_char))
    return Refusal{400, "the host is malformed"};
  return std::nullopt;
}

}  // namespace retry_proxy
