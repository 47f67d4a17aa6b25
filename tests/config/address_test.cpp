#include "config/scalars.hpp"
#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

std::string listens_on(std::string_view text) {
  const auto parsed = parse_listen_address(text);
  return parsed.index() == 0 ? to_string(std::get<Address>(parsed)) : "refused";
}

TEST_CASE("a bare port is loopback and a leading colon is every interface") {
  CHECK(listens_on("8080") == "127.0.0.1:8080");
  CHECK(listens_on(":8080") == ":8080");
  CHECK(listens_on("*:8080") == ":8080");
  CHECK(listens_on("LocalHost:0") == "localhost:0");
  CHECK(listens_on("[::1]:65535") == "[::1]:65535");
  CHECK(listens_on("unix:///run/a.sock") == "unix:/run/a.sock");
  CHECK(std::get<Address>(parse_listen_address("[::1]:80")).host == "::1");
}

TEST_CASE("what is no address is refused") {
  for (const std::string text :
       {"", "host", "65536", ":-1", "::1:80", "[::g]:80", "http://a:80", "a b:80", "unix:"}) {
    CHECK_MESSAGE(listens_on(text) == "refused", text);
  }
  CHECK(listens_on("unix:/" + std::string(106, 'a')) != "refused");
  CHECK(listens_on("unix:/" + std::string(107, 'a')) == "refused");
}

TEST_CASE("a URL is taken apart, and its credentials are kept out of what is shown") {
  const auto endpoint =
      std::get<Endpoint>(parse_endpoint("HTTPS://Aladdin:open%20sesame@API.example.com:443/v%32/"));
  CHECK(endpoint.tls);
  CHECK(endpoint.address == Address{"api.example.com", 443});
  CHECK(endpoint.authority == "api.example.com");
  CHECK(endpoint.base_path == "/v%32");
  CHECK(endpoint.authorization == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
  CHECK(endpoint.url == "https://api.example.com/v%32");
}

TEST_CASE("host:port means http, and a Unix socket is called localhost") {
  CHECK(std::get<Endpoint>(parse_endpoint("my_app:3000")).url == "http://my_app:3000");
  const auto ipv6 = std::get<Endpoint>(parse_endpoint("[::1]:3000"));
  CHECK(ipv6.address.host == "::1");
  CHECK(ipv6.authority == "[::1]:3000");
  const auto socket = std::get<Endpoint>(parse_endpoint("unix:/run/app.sock"));
  CHECK(socket.address.unix_path == "/run/app.sock");
  CHECK(socket.authority == "localhost");
}

TEST_CASE("what is no usable URL is refused") {
  for (const std::string text :
       {"app", "3000", ":3000", "ftp://a", "http://", "http://a:0", "http://a:65536", "http://a:99999",
        "http://a?q", "http://a#f", "http://a/b/%2E./c", "http://a/b c", "http:/a", "http://a%0d%0a"}) {
    CHECK_MESSAGE(std::holds_alternative<std::string>(parse_endpoint(text)), text);
  }
}

TEST_CASE("a host name may begin like an address") {
  const auto endpoint = std::get<Endpoint>(parse_endpoint("http://u:p@10.0.0.1.nip.io:3000/a@b"));
  CHECK(endpoint.address == Address{"10.0.0.1.nip.io", 3000});
  CHECK(endpoint.base_path == "/a@b");
  CHECK(std::get<Endpoint>(parse_endpoint("10.0.0.1-app:80")).address == Address{"10.0.0.1-app", 80});
  CHECK(std::get<Endpoint>(parse_endpoint("http://[::1]")).address == Address{"::1", 80});
}

TEST_CASE("no part of a mistyped host or port becomes the path") {
  for (const std::string text : {"http://a:80x", "a:80x/y", "http://a:80:90", "http://[::1]x",
                                 "http://a:", "http://10.0.0.1;x", "http://u:p@ss@a"}) {
    CHECK_MESSAGE(std::holds_alternative<std::string>(parse_endpoint(text)), text);
  }
  CHECK(std::get<std::string>(parse_endpoint("http://u:p@ss@a")).ends_with("signs in a password"));
}

TEST_CASE("only a URL's first colon can end its scheme") {
  CHECK(std::get<Endpoint>(parse_endpoint("app:3000/via/http://b")).url == "http://app:3000/via/http://b");
  CHECK(std::get<Endpoint>(parse_endpoint("https://app/via/http://b")).url == "https://app/via/http://b");
  for (const std::string text : {"http:s://a/b", "http:/s://a", "http:http://a", "https:s://u:p@a"}) {
    CHECK_MESSAGE(std::holds_alternative<std::string>(parse_endpoint(text)), text);
    CHECK_MESSAGE(std::holds_alternative<std::string>(parse_egress_proxy(text)), text);
  }
  CHECK(std::holds_alternative<std::string>(parse_store("redis:#://a")));
  CHECK(std::get<std::string>(parse_store("redis:/s://a")).starts_with("expected a URL"));
}

TEST_CASE("sizes count in powers of 1024 with an i and of 1000 without") {
  CHECK(parse_size("64KiB") == 65'536);
  CHECK(parse_size("1.5 mib") == 1'572'864);
  CHECK(parse_size("2Gi") == 2ULL << 30);
  CHECK(parse_size("10MB") == 10'000'000);
  CHECK(parse_size("010") == 10);
  for (const std::string text : {"", "MB", "64k", "-1", "1.5", "1e30", "nan", "1,5MB", "0x10"})
    CHECK_MESSAGE(!parse_size(text), text);
  for (const std::uint64_t bytes : {0, 1, 1000, 1024, 1025, 1 << 30})
    CHECK(parse_size(format_size(bytes)) == bytes);
}

}  // namespace
}  // namespace retry_proxy::config::testing
