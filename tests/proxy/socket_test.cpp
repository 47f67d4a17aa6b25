#include "proxy/net/socket.hpp"

#include <doctest/doctest.h>
#include <sys/ioctl.h>

#include "proxy/net/listener.hpp"
#include "proxy/net/pipe.hpp"
#include "tests/support/fake_loop.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

// A real TCP connection on loopback. The near end's task keeps a fake clock.
struct Loopback {
  Loopback() {
    const Descriptor listener = listen_on_tcp("127.0.0.1", 0);
    const SocketAddress address = SocketAddress::of_socket(listener.get());
    far = Descriptor(::socket(AF_INET, SOCK_STREAM, 0));
    tune_tcp(far);
    REQUIRE(::connect(far.get(), address.data(), address.size()) == 0);
    while (near_fd < 0) near_fd = ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK);
    near.emplace(loop, Descriptor(near_fd));
    near->set_task(&task);
  }

  // Returns once the bytes wait at the near end.
  void send(std::size_t count) const {
    const int before = unread();
    const std::string bytes(count, 'x');
    REQUIRE(::send(far.get(), bytes.data(), count, 0) == static_cast<ssize_t>(count));
    while (unread() < before + static_cast<int>(count)) continue;
  }
  int unread() const {
    int count = 0;
    ::ioctl(near_fd, FIONREAD, &count);
    return count;
  }
  bool is_readable() {
    near->may_read_or_wait();
    loop.watches().wake_ready();
    return near->may_read_or_wait();
  }
  // Splices until the socket blocks, with this much of a body still to come.
  std::size_t splice(std::size_t owed) {
    while (!is_readable()) continue;
    std::size_t moved = 0;
    for (Io io; io.status == IoStatus::ok && moved < owed; moved += io.bytes) {
      Pipe pipe;
      REQUIRE(pipe.open());
      io = pipe.fill(*near, owed - moved);
    }
    return moved;
  }

  EventLoop loop;
  FakeLoop clock;
  int runs = 0;
  Chore task{clock, [this] { ++runs; }};
  Descriptor far;
  int near_fd = -1;
  std::optional<Socket> near;
};

constexpr std::size_t burst = 40'000;

}  // namespace

TEST_CASE("a reset that a write met first is still no orderly end to the reader") {
  Loopback link;
  Socket(link.loop, std::move(link.far)).reset_on_close();
  while (!link.is_readable()) continue;

  std::array<char, 1> byte{};
  CHECK(link.near->write("x", {}).status == IoStatus::failed);
  CHECK(link.near->read(byte).status == IoStatus::failed);
}

TEST_CASE("a fast body gathers before it is reported") {
  Loopback link;
  link.send(burst);
  REQUIRE(link.splice(burst + 1000) == burst);
  link.send(999);
  link.clock.advance(19ms);
  REQUIRE_FALSE(link.is_readable());

  SUBCASE("but its last byte is reported at once, and so is the first of the next message") {
    link.send(1);
    CHECK(link.splice(1000) == 1000);
    link.send(1);
    CHECK(link.is_readable());
  }
  SUBCASE("but for 20 ms at most, and a trickle is then reported as it comes") {
    const int runs_before = link.runs;
    link.clock.advance(1ms);
    CHECK(link.runs == runs_before + 1);
    CHECK(link.splice(2000) == 999);
    link.send(1);
    CHECK(link.splice(1001) == 1);
  }
  SUBCASE("but a close is reported at once") {
    link.far = {};
    CHECK(link.splice(1000) == 999);
  }
}

TEST_CASE("the bytes before an expected close are not lost by it") {
  Loopback link;
  link.near->expect_close();
  link.near->write("la", "st");
  link.near.reset();

  std::array<char, 16> bytes{};
  CHECK(::recv(link.far.get(), bytes.data(), bytes.size(), MSG_WAITALL) == 4);
  CHECK(std::string_view(bytes.data()) == "last");
}

}  // namespace retry_proxy::testing
