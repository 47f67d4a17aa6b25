#include <fmt/core.h>

#include "proxy/status/query.hpp"
#include "tests/fuzz/fuzz.hpp"

// The input is the query of a request to the admin port, and then the value of one parameter.
namespace retry_proxy::fuzz::status_query_fuzz {
namespace {

// As a browser's URLSearchParams writes it.
std::string form_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    if (byte == ' ') {
      encoded += '+';
    } else {
      encoded +=
          std::isalnum(byte) != 0 ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

void check(std::string_view text) {
  const std::string target = "/status?" + std::string(text);
  const std::vector<std::string> opened = status::Query(target).all("open");
  std::size_t size = 0;
  for (const std::string& value : opened) size += value.size() + std::string_view("open").size();
  require(size <= text.size(), "decoding makes nothing longer");
  require_same(status::Query(target).first("open"), opened.empty() ? "" : opened.front(), "the first wins");

  const std::string longer = target + "&open=" + form_encoded(text);
  std::vector<std::string> expected = opened;
  expected.emplace_back(text);
  require(status::Query(longer).all("open") == expected, "any value reads back, whatever came before it");
  require(status::Query(longer).all("limit") == status::Query(target).all("limit"),
          "a value adds no parameter");
}

const Fuzzer fuzzer("status_query", check);

}  // namespace
}  // namespace retry_proxy::fuzz::status_query_fuzz
