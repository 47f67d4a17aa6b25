#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/egress_dial.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

// The input is all that an egress proxy sends, in answer to CONNECT or to a forwarded request.
namespace retry_proxy::fuzz::connect_reply_fuzz {
namespace {

constexpr std::size_t largest_reply = 16 << 10;
const config::EgressProxy egress{{"egress", 3128}, "Basic YTpi"};
const config::Address origin{"origin", 443};

struct Accepted final : Dial {
  IoStatus poll() override { return IoStatus::ok; }
};

struct Result {
  std::string failure;  // empty if the tunnel opened
  std::string tunnelled;
};

// `start` comes at once, and `bytes` in pieces. Then the proxy closes.
Result dial(std::string_view start, std::string_view bytes, std::size_t piece_size, Alpn offer) {
  testing::FakeLoop loop;
  testing::FarEnd far;
  const Network network{[&far](Task& task, const SocketAddress&, TlsPeer*, Alpn) {
    auto accepted = std::make_unique<Accepted>();
    accepted->transport = std::make_unique<testing::FakeTransport>(far);
    accepted->transport->set_task(&task);
    return accepted;
  }};
  IoStatus status = IoStatus::blocked;
  std::function<IoStatus()> poll;
  Chore task(loop, [&] { status = status == IoStatus::blocked ? poll() : status; });
  EgressDial tunnel(network, task, SocketAddress::unix_socket("/unused"), {egress, origin, nullptr, offer});
  poll = [&tunnel] { return tunnel.poll(); };
  task.wake();
  loop.settle();
  const std::string request = far.received;
  far.send(start);
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    far.send(bytes.substr(at, piece_size));
    loop.settle();
  }
  far.close(IoStatus::end);
  loop.settle();

  require(status != IoStatus::blocked, "a close ends the wait");
  require_same(far.received, request, "nothing follows CONNECT, whatever the answer");
  if (status == IoStatus::failed) {
    const std::string text = tunnel.failure.text();
    require(!tunnel.failure.sent, "a refused tunnel counts as not sent");
    require(is_printable(text) && text.size() < 160 && text.find("YTpi") == std::string::npos,
            "a failure is a short line without the credentials");
    return {.failure = text};
  }
  const auto wire = tunnel.take_wire();
  while (wire->fill() == IoStatus::ok) {
  }
  return {.tunnelled = std::string(wire->input().take())};
}

std::optional<ResponseHead> next_head(ByteQueue& input) {
  ResponseHead head;
  if (http1::Parser(head, 1 << 20, true).read_head(input) != http1::Parser::Status::done) return std::nullopt;
  return head;
}

void check_opening(const std::string& bytes, const Result& result) {
  if (!result.failure.empty()) return;
  require(bytes.size() - result.tunnelled.size() <= largest_reply, "the reply is bounded");
  ByteQueue input;
  input.append(bytes);
  auto head = next_head(input);
  while (head && head->status < 200 && head->status != 101) head = next_head(input);
  require(head && head->status / 100 == 2, "only a 2xx opens a tunnel");
  require_same(result.tunnelled, input.take(), "the tunnel begins exactly where the head ends");
}

void check_tunnel(const std::string& start, std::string_view bytes) {
  const Result whole = dial(start, bytes, bytes.size(), Alpn::http2);
  check_opening(start + std::string(bytes), whole);
  for (const std::size_t piece_size : {std::size_t{1}, 2 + bytes.size() % 13}) {
    const Result split = dial(start, bytes, piece_size, Alpn::http2);
    require_same(whole.failure, split.failure, "splitting changes no failure");
    require_same(whole.tunnelled, split.tunnelled, "splitting changes no tunnel");
  }
  if (start.size() + bytes.size() > largest_reply) return;
  require(dial(start, bytes, bytes.size(), Alpn::http1).failure.empty() ==
              (whole.failure.empty() && whole.tunnelled.empty()),
          "bytes behind the head never pass for an HTTP/1.1 response");
}

void check_forwarded(std::string_view bytes) {
  ByteQueue input;
  input.append(bytes);
  const auto head = next_head(input);
  if (!head) return;
  const auto bare = egress_failure_in(*head, egress, false);
  const auto with_content = egress_failure_in(*head, egress, true);
  require(bare.has_value() == with_content.has_value(), "the request's body has no say in who answered");
  require(head->status >= 400 || !bare, "a success is the upstream's");
  require(head->status != 407 || (bare && !bare->sent), "a 407 is the proxy's, and nothing was sent");
  require(!bare || (is_printable(bare->text()) && bare->text().size() < 160), "a failure is a short line");
  require(!closes_unannounced(*head) || head->fields.contains("Via"), "only Via tells of a silent close");
}

void check(std::string_view bytes) {
  // This leaves the input 60 bytes before the bound.
  static const std::string long_interim =
      "HTTP/1.1 103 A\r\nB: " + std::string(largest_reply - 83, 'c') + "\r\n\r\n";
  check_tunnel("", bytes);
  if (bytes.size() % 8 == 0) check_tunnel(long_interim, bytes);
  check_forwarded(bytes);
}

const Fuzzer fuzzer("connect_reply", check);

}  // namespace
}  // namespace retry_proxy::fuzz::connect_reply_fuzz
