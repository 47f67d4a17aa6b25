#include "tests/fuzz/http1.hpp"

namespace retry_proxy::fuzz {
namespace {

void check(std::string_view bytes) {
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

}  // namespace
}  // namespace retry_proxy::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  retry_proxy::fuzz::check(retry_proxy::fuzz::as_text(data, size));
  return 0;
}
