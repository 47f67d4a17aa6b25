#include <malloc.h>

#include "proxy/http1/client_request.hpp"
#include "tests/support/rig.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// NOLINTNEXTLINE(bugprone-reserved-identifier): GCC ships no header that declares it.
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#define HEAP_IN_USE __sanitizer_get_current_allocated_bytes()
#else
#define HEAP_IN_USE mallinfo2().uordblks
#endif

namespace retry_proxy::testing {
namespace {

constexpr std::size_t crowd_size = 200;

template <class Add>
std::size_t heap_for_each(Add add) {
  const std::size_t before = HEAP_IN_USE;
  for (std::size_t i = 0; i < crowd_size; ++i) add();
  return (HEAP_IN_USE - before) / crowd_size;
}

// The codecs reserve room like this before they know what will come.
Fields with_spare_room(const Headers& headers) {
  Fields fields = fields_of(headers);
  fields.reserve(16, 512);
  return fields;
}

// Counts a real HTTP/1.1 request in place of the rig's client. The connection is left out.
std::size_t bytes_of_waiting_request(Rig& rig) {
  std::deque<Client> clients;
  const std::size_t fake = heap_for_each([&] { clients.emplace_back(); }) + sizeof(FakeClientStream);
  const std::size_t each = heap_for_each([&] {
    const Client& client = rig.start({{with_spare_room({{"Accept", "application/json"}})}, "GET", "/"});
    if (!rig.upstream.calls.empty()) {
      Call& call = rig.last_call();
      call.respond(503, "busy");
      call.heads.back().fields = with_spare_room({});
      rig.settle();
      REQUIRE_FALSE(call.is_open());
      rig.upstream.calls.clear();
    }
    REQUIRE(client.status() == 0);
  });
  return each - fake + sizeof(http1::ClientRequest);
}

}  // namespace

TEST_CASE("a request that waits takes under 2.5 KiB beside its connection") {
  std::string yaml;
  SUBCASE("in backoff") { yaml = "retry_config: {throttle: off}"; }
  SUBCASE("held") { yaml = "circuit_breaker: {when_open: hold}"; }
  SUBCASE("for a quota") { yaml = "upstream: {url: http://app, rate_limit: {rate: 1/min, max_wait: 240h}}"; }
  Rig rig(yaml);
  const std::size_t bytes = bytes_of_waiting_request(rig);
  CHECK(bytes < 2'560);
  // A count that saw no allocation must not pass.
  CHECK(bytes > sizeof(http1::ClientRequest) + sizeof(Context));
}

TEST_CASE("a response that was kept through a wait is given whole when the wait is cut short") {
  std::string reason = "Service Unavailable";
  SUBCASE("with the usual reason") {}
  SUBCASE("with a reason of its own") { reason = "Back in a moment, after lunch"; }
  Rig rig;
  const Client& client = rig.request();
  Call& call = rig.last_call();
  call.begin_response(503, {{"X-Cause", "upgrade"}});
  call.heads.back().reason = reason;
  call.send("busy");
  call.end({{"X-Checksum", "7"}});
  rig.settle();
  REQUIRE(client.status() == 0);
  rig.begin_drain(1ms);
  REQUIRE(client.got_whole_response());
  CHECK(client.heads.back().reason_phrase() == reason);
  CHECK(client.header("X-Cause") == "upgrade");
  CHECK(client.body == "busy");
  CHECK(client.trailers.find("X-Checksum") == "7");
}

}  // namespace retry_proxy::testing
