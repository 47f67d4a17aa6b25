#include "tests/fuzz/http1.hpp"

namespace retry_proxy::fuzz::http1_request_fuzz {
namespace {

bool read_request(Connection& connection, std::size_t limit) {
  RequestHead request;
  http1::Parser parser(request, limit);
  return connection.read(parser, request, [&request] {
    require(request.target.starts_with('/') || request.target == "*", "a target names no host");
    require((request.method + request.target + request.authority).find_first_of(" \t") == std::string::npos,
            "the start line's parts hold no space");
    return request.method + ' ' + request.target + ' ' + request.authority + ' ' +
           std::string(request.version);
  });
}

void check(std::string_view bytes) { check_every_split(bytes, read_request); }

const Fuzzer fuzzer("http1_request", check);

}  // namespace
}  // namespace retry_proxy::fuzz::http1_request_fuzz
