#pragma once

#include <doctest/doctest.h>

#include "proxy/exchange/context.hpp"
#include "tests/support/fake_disk.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_streams.hpp"

namespace retry_proxy::testing {

using namespace std::chrono_literals;

// Real exchanges under a real configuration, between fake streams on a fake clock.
class Rig {
 public:
  static constexpr std::uint32_t seed = 1;

  // Unless the YAML names one, the upstream is http://app.
  explicit Rig(const std::string& yaml = "");
  ~Rig();
  void reload(const std::string& yaml);
  std::shared_ptr<const config::Config> configuration() const;

  Client& start(RequestHead request);
  // A request with no body.
  Client& request(const std::string& method = "GET", const std::string& target = "/",
                  const Headers& headers = {});
  // The test sends the body and ends it.
  Client& upload(const std::string& method, const Headers& headers = {},
                 std::optional<std::uint64_t> length = {});
  Client& upload_whole(const std::string& method, const std::string& body, const Headers& headers = {});

  // Each of these first lets the proxy do all it can.
  void settle() { loop.settle(); }
  void advance(Duration duration) { loop.advance(duration); }
  std::size_t calls();
  Call& last_call();
  // Answers the latest call.
  void respond(int status, const std::string& body = "", const Headers& headers = {});
  void begin_drain(Duration timeout);
  RouteCounts counts(std::size_t route = 0);

  FakeLoop loop;
  FakeUpstream upstream;
  FakeUpstream fallback;
  std::shared_ptr<FakeDisk> disk = std::make_shared<FakeDisk>(loop);
  ReplayUsage replay{.spill_disk = disk};
  std::vector<std::string> log;
  tracing::SpanQueue spans;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace retry_proxy::testing
