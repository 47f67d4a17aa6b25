#include "tests/fuzz/http1.hpp"

namespace retry_proxy::fuzz::http1_response_fuzz {
namespace {

// Requests are read strictly, so one can judge the fields of a response.
void require_clean(const Fields& fields) {
  Fields sent = fields;
  sent.remove_if([](std::string_view name) { return iequals(name, "Host") || iequals(name, "Expect"); });
  ByteQueue input;
  input.append("GET / HTTP/1.0\r\n" + std::string(sent.lines()) + "\r\n");
  RequestHead request;
  http1::Parser parser(request, SIZE_MAX);
  require(parser.read_head(input) == http1::Parser::Status::done && input.empty(),
          "a strict reader takes the fields");
  require_same(request.fields.lines(), sent.lines(), "a strict reader finds the same fields");
  require(request.fields.size() == sent.size() && !request.has_body, "no field hides another");
}

void check_what_is_passed_on(std::string_view bytes) {
  Connection connection(bytes, 0);
  ResponseHead response;
  http1::Parser parser(response, 64 << 10, false);
  if (!connection.read(parser, response, [] { return std::string(); })) return;
  require_clean(response.fields);
  require_clean(parser.trailers());
  Fields other_text;
  other_text.add("Reason", response.reason);
  other_text.add("Protocols", response.upgrade);
  require_clean(other_text);
  require(!(parser.hop().is_chunked && response.content_length), "a body has one framing");
  require(!(response.ends_at_close && parser.hop().keep_alive),
          "nothing follows a body that ends at the close");
}

void check(std::string_view bytes) {
  check_what_is_passed_on(bytes);
  for (const bool answers_head_request : {false, true}) {
    check_every_split(bytes, [answers_head_request](Connection& connection, std::size_t limit) {
      ResponseHead response;
      http1::Parser parser(response, limit, answers_head_request);
      return connection.read(parser, response, [&] {
        require(response.status >= 100 && response.status <= 999, "a status has three digits");
        require(!response.has_body || !(answers_head_request || is_bodiless(response.status)),
                "no body is awaited where there can be none");
        return std::to_string(response.status) + ' ' + response.reason;
      });
    });
  }
}

const Fuzzer fuzzer("http1_response", check);

}  // namespace
}  // namespace retry_proxy::fuzz::http1_response_fuzz
