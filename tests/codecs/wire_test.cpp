#include "proxy/net/wire.hpp"

#include <doctest/doctest.h>

#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {

TEST_CASE("a wire's shutdown follows its last byte, and is a backlog but not a byte") {
  FarEnd far;
  Wire wire(std::make_unique<FakeTransport>(far));
  wire.write("hello");
  wire.end_output();
  far.accept_only(4);
  wire.flush();
  CHECK(wire.backlog().bytes == 1);

  far.accept_only(1);
  wire.flush();
  CHECK(far.received == "hello");
  CHECK_FALSE(far.saw_shutdown);
  CHECK(wire.backlog().bytes == 0);
  CHECK_FALSE(wire.backlog().empty());

  far.accept_all();
  wire.flush();
  CHECK(far.saw_shutdown);
  CHECK(wire.backlog().empty());
}

TEST_CASE("a wire whose write has failed says that it is closed, and takes no more") {
  FarEnd far;
  Wire wire(std::make_unique<FakeTransport>(far));
  far.close(IoStatus::failed);
  wire.write("lost");
  wire.flush();
  wire.write("dropped");
  CHECK(wire.backlog().is_closed);
  CHECK(wire.backlog().bytes == 4);
}

}  // namespace retry_proxy::testing
