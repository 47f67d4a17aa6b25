#include <openssl/evp.h>

#include <vector>

#include "proxy/exchange/grpc_scanner.hpp"
#include "tests/fuzz/fuzz.hpp"

// The input is the body of a gRPC or gRPC-Web response.
namespace retry_proxy::fuzz::grpc_body_fuzz {
namespace {

struct Scan {
  std::size_t ready = 0;
  bool is_between_messages = false;
  std::optional<int> web_status;

  bool operator==(const Scan&) const = default;
};

Scan scan(std::string_view bytes, std::size_t piece_size, bool is_base64) {
  GrpcScanner scanner(is_base64);
  std::size_t ready = 0;
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    const std::string_view piece = bytes.substr(at, piece_size);
    const std::size_t more = scanner.scan(piece);
    require(more <= piece.size(), "only what has come is ready");
    if (more > 0) ready = at + more;
  }
  require(scanner.web_status().has_value() == scanner.has_seen_trailers(), "trailers give a status");
  return {ready, scanner.is_between_messages(), scanner.web_status()};
}

std::string base64_of(std::string_view bytes) {
  std::vector<unsigned char> text(bytes.size() / 3 * 4 + 5);
  const int size = EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

void check(std::string_view bytes) {
  for (const bool is_base64 : {false, true}) {
    const Scan whole = scan(bytes, bytes.size(), is_base64);
    for (const std::size_t piece_size : {std::size_t{1}, 2 + bytes.size() % 13})
      require(whole == scan(bytes, piece_size, is_base64), "splitting changes nothing");
  }
  require(scan(base64_of(bytes), 7, true).web_status == scan(bytes, 7, false).web_status,
          "base64 carries the same status");
}

const Fuzzer fuzzer("grpc_body", check);

}  // namespace
}  // namespace retry_proxy::fuzz::grpc_body_fuzz
