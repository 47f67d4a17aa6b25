#include "proxy/tracing/exporter.hpp"

#include <doctest/doctest.h>

#include <deque>

#include "config/load.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

// An exporter whose connections the test answers.
class CollectorRig {
 public:
  CollectorRig() { move_to("http://127.0.0.1:4318"); }

  void move_to(const std::string& tracing) {
    exporter.configure(config::load_text("tracing: " + tracing, "", {}).config->tracing, nullptr);
    loop.settle();
  }
  void add_and_wait(std::size_t spans) {
    queue.add("{}", spans);
    loop.advance(1s);
  }
  // Returns what the latest connection has been sent since the last call.
  std::string posted() { return connections.empty() ? "" : std::exchange(connections.back().received, {}); }
  void send(const std::string& bytes) {
    connections.back().received.clear();
    connections.back().send(bytes);
    loop.settle();
  }
  void answer(int status, const std::string& body = "", const std::string& header = "A: b") {
    send("HTTP/1.1 " + std::to_string(status) + " X\r\n" + header +
         "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body);
  }
  SpanCounts counts() const { return queue.counts(); }

  FakeLoop loop;
  std::deque<FarEnd> connections;
  bool is_down = false;
  int dials = 0;
  tracing::SpanQueue queue;
  tracing::Exporter exporter{loop, network(), queue, 1};

 private:
  struct Instant final : Dial {
    IoStatus poll() override { return transport ? IoStatus::ok : IoStatus::failed; }
  };

  Network network() {
    const auto dial = [this](Task& task, const SocketAddress&, TlsPeer*, Alpn) {
      ++dials;
      auto made = std::make_unique<Instant>();
      made->failure = {Fault::refused};
      if (is_down) return made;
      made->transport = std::make_unique<FakeTransport>(connections.emplace_back());
      made->transport->set_task(&task);
      return made;
    };
    return {dial, std::make_shared<NameBook>([](const std::string& host) { return look_up(host, 0); })};
  }
};

TEST_CASE("spans gather for a second, unless they fill a batch") {
  CollectorRig rig;
  rig.queue.add("{1}", 1);
  rig.loop.advance(999ms);
  rig.queue.add("{2}", 1);
  CHECK(rig.dials == 0);
  rig.loop.advance(1ms);
  CHECK(rig.posted().ends_with(R"("spans":[{1},{2}]}]}]})"));
  rig.answer(200);
  for (int i = 0; i < 3; ++i) rig.queue.add(std::string(100 << 10, ' '), 10);
  rig.loop.settle();
  CHECK(rig.posted().size() > 200 << 10);
  rig.answer(202);
  CHECK(rig.counts().exported == 22);
  CHECK(rig.dials == 1);
  rig.loop.advance(1s);
  rig.answer(200);
  rig.loop.advance(4s);
  CHECK(rig.connections.back().saw_close);
}

TEST_CASE("only the statuses that OTLP names are retried") {
  for (const int status : {301, 400, 401, 404, 413, 429, 500, 502, 503, 504}) {
    CAPTURE(status);
    const bool is_retried = status == 429 || status >= 502;
    CollectorRig rig;
    rig.add_and_wait(3);
    rig.answer(status);
    rig.loop.advance(1s);
    CHECK(rig.posted().empty() != is_retried);
    CHECK(rig.counts().rejected == (is_retried ? 0 : 3));
  }
}

TEST_CASE("a collector's Retry-After is waited out") {
  CollectorRig rig;
  rig.add_and_wait(3);
  const std::string first = rig.posted();
  rig.answer(429, "", "Retry-After: 30");
  rig.loop.advance(29'999ms);
  CHECK(rig.posted().empty());
  rig.loop.advance(1ms);
  CHECK(rig.posted() == first);
}

TEST_CASE("a partial success is counted and not sent again, whatever it claims") {
  for (const auto& [claim, rejected] : {std::pair{"\"2\"", 2}, {"2", 2}, {"99", 5}, {"-1", 0}, {"[", 0}}) {
    CollectorRig rig;
    rig.add_and_wait(5);
    rig.answer(200, std::string(R"({"partialSuccess":{"rejectedSpans":)") + claim + "}}");
    rig.loop.advance(1min);
    CHECK(rig.posted().empty());
    CHECK(rig.counts().rejected == rejected);
    CHECK(rig.counts().exported == 5 - rejected);
  }
}

TEST_CASE("a web page is no sign that spans were taken") {
  CollectorRig rig;
  rig.add_and_wait(1);
  rig.answer(200, "<p>", "Content-Type: text/html; charset=utf-8");
  CHECK(rig.counts().rejected == 1);
}

TEST_CASE("a collector that hangs or speaks garbage is left, and gets the batch again") {
  for (const std::string reply : {"", "HTTP/1.1 200", "SSH-2.0\r\n", "HTTP/1.1 100 Continue\r\n\r\n"}) {
    CollectorRig rig;
    rig.add_and_wait(1);
    rig.send(reply);
    rig.loop.advance(reply.starts_with("SSH") ? 250ms : 10'250ms);
    CHECK(rig.connections.front().saw_close);
    REQUIRE(rig.connections.size() == 2);
    rig.answer(200);
    CHECK(rig.counts().exported == 1);
  }
}

TEST_CASE("an answer that never ends is taken by its status") {
  for (const std::size_t size : {1, 1 << 20}) {
    CollectorRig rig;
    rig.add_and_wait(1);
    rig.send("HTTP/1.1 200 OK\r\n\r\n" + std::string(size, 'x'));
    if (size == 1) rig.loop.advance(10s);
    CHECK(rig.counts().exported == 1);
    CHECK(rig.connections.back().saw_close);
  }
}

TEST_CASE("a connection that the collector closed while it was unused costs no wait") {
  CollectorRig rig;
  rig.add_and_wait(1);
  rig.answer(200);
  rig.connections.back().close(IoStatus::end);
  rig.add_and_wait(1);
  CHECK(rig.connections.size() == 2);
}

TEST_CASE("a dead collector is tried every few seconds, and a batch for five minutes") {
  CollectorRig rig;
  rig.is_down = true;
  rig.add_and_wait(2);
  rig.add_and_wait(5);
  rig.loop.advance(298s);
  CHECK(rig.counts().undelivered == 0);
  CHECK((rig.dials >= 60 && rig.dials <= 125));
  rig.loop.advance(6s);
  CHECK(rig.counts().undelivered == 2);
  rig.is_down = false;
  rig.loop.advance(5s);
  rig.answer(200);
  CHECK(rig.counts().exported == 5);
}

TEST_CASE("a reload disturbs a post only if the collector has moved") {
  CollectorRig rig;
  rig.add_and_wait(1);
  rig.move_to("{endpoint: '127.0.0.1:4318', sample: 0.5}");
  CHECK(rig.dials == 1);
  rig.answer(503, "", "Retry-After: 100");
  rig.move_to("'127.0.0.1:4319'");
  CHECK(rig.posted().find("Host: 127.0.0.1:4319") != std::string::npos);
}

TEST_CASE("with tracing turned off, what is queued gets one try") {
  CollectorRig rig;
  rig.queue.add("{}", 1);
  rig.move_to("off");
  rig.answer(200);
  rig.add_and_wait(2);
  rig.answer(503);
  rig.loop.advance(1min);
  CHECK(rig.posted().empty());
  CHECK(rig.counts().exported == 1);
  CHECK(rig.counts().undelivered == 2);
}

TEST_CASE("the exit waits for the last spans, but for two seconds at most") {
  CollectorRig rig;
  int done = 0;
  rig.queue.add("{}", 1);
  rig.exporter.finish([&] { ++done; });
  rig.loop.advance(1'999ms);
  CHECK(done == 0);
  SUBCASE("answered") {
    rig.answer(200);
    CHECK(rig.counts().exported == 1);
  }
  SUBCASE("unanswered") {
    rig.loop.advance(1ms);
    CHECK(rig.counts().undelivered == 1);
  }
  CHECK(done == 1);
}

}  // namespace
}  // namespace retry_proxy::testing
