#include "proxy/upstream/egress.hpp"

#include <doctest/doctest.h>

#include "proxy/upstream/egress_dial.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {
namespace {

const config::EgressProxy egress_proxy{{"egress", 3128}, "Basic YTpi"};

struct AcceptedDial final : Dial {
  IoStatus poll() override { return IoStatus::ok; }
};

struct LoopAndFarEnd {
  FakeLoop clock;
  FarEnd far;
};

// Dials through a proxy whose part the test plays.
struct TunnelRig final : LoopAndFarEnd, Task {
  explicit TunnelRig(Alpn offer = Alpn::http1, std::size_t room = SIZE_MAX) : Task(clock) {
    const Network network{[this](Task& task, const SocketAddress&, TlsPeer*, Alpn) {
      auto accepted = std::make_unique<AcceptedDial>();
      accepted->transport = std::make_unique<FakeTransport>(far);
      accepted->transport->set_task(&task);
      return accepted;
    }};
    far.accept_only(room);
    dial.emplace(network, *this, SocketAddress::unix_socket("/egress"),
                 EgressDial::Way{egress_proxy, upstream, nullptr, offer});
    wake();
    clock.settle();
  }

  void run() override {
    if (status == IoStatus::blocked) status = dial->poll();
  }

  void reply(std::string_view bytes, std::size_t piece = SIZE_MAX) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
      far.send(bytes.substr(0, piece));
      clock.settle();
    }
  }

  config::Address upstream{"2001:db8::1", 443};
  IoStatus status = IoStatus::blocked;
  std::optional<EgressDial> dial;
};

TEST_CASE("CONNECT names the upstream and carries the credentials, however slowly it is taken") {
  TunnelRig rig(Alpn::http1, 10);
  rig.far.accept_all();
  rig.clock.settle();
  CHECK(rig.far.received ==
        "CONNECT [2001:db8::1]:443 HTTP/1.1\r\nHost: [2001:db8::1]:443\r\nUser-Agent: retry-proxy\r\n"
        "Proxy-Authorization: Basic YTpi\r\n\r\n");
}

TEST_CASE("any 2xx opens the tunnel with its last byte, whatever it says of a body") {
  for (const std::string_view reply :
       {"HTTP/1.0 200 Connection established\r\n\r\n", "HTTP/1.1 200\r\n\r\n",
        "HTTP/1.1 204 No Content\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
        "HTTP/1.1 299 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"}) {
    for (std::size_t piece = 1; piece <= reply.size(); ++piece) {
      CAPTURE(reply);
      CAPTURE(piece);
      TunnelRig rig;
      rig.reply(reply.substr(0, reply.size() - 1), piece);
      CHECK(rig.status == IoStatus::blocked);
      rig.reply("\n");
      CHECK(rig.status == IoStatus::ok);
    }
  }
}

TEST_CASE("any other answer to CONNECT is not sent, and is told in our own words") {
  std::string interims;
  while (interims.size() < 20'000) interims += "HTTP/1.1 100 Continue\r\n\r\n";
  const std::string too_large = "failed: egress:3128: " + std::string(describe(Fault::headers_too_large));
  const std::string malformed = "failed: egress:3128: " + std::string(describe(Fault::malformed));
  const std::pair<std::string, std::string> cases[] = {
      {"HTTP/1.1 407 Who\r\n\r\n", "denied: egress:3128 answered 407 to the credentials in its URL"},
      {"HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno", "denied: egress:3128 answered 403"},
      {"HTTP/1.1 302 Found\r\nLocation: /login\r\n\r\n", "failed: egress:3128 answered 302"},
      {"HTTP/1.1 101 Switching\r\n\r\n", "failed: egress:3128 answered 101"},
      {"HTTP/1.1 503 Down\r\n\r\n", "failed: egress:3128 answered 503"},
      {"SSH-2.0-OpenSSH\r\n", malformed},
      {"HTTP/1.1 200 OK\r\nA: " + std::string(20'000, 'a'), too_large},
      {interims, too_large},
      {"HTTP/1.1 200 OK\r\n", "failed: egress:3128: " + std::string(describe(Fault::closed_early))}};
  for (const auto& [reply, text] : cases) {
    for (const std::size_t piece : {std::size_t{7}, SIZE_MAX}) {
      TunnelRig rig;
      rig.reply(reply, piece);
      rig.far.close(IoStatus::end);
      rig.clock.settle();
      CHECK((rig.status == IoStatus::failed && !rig.dial->failure.sent));
      CHECK(rig.dial->failure.text() == "egress proxy " + text);
    }
  }
}

TEST_CASE("only an HTTP/2 server may have spoken behind the answer to CONNECT") {
  TunnelRig http1;
  http1.reply("HTTP/1.1 200 OK\r\n\r\nHTTP/1.1 200 OK\r\n\r\n");
  CHECK(http1.dial->failure.fault == Fault::egress_failed);
  TunnelRig http2(Alpn::http2);
  http2.reply("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nsettings");
  REQUIRE(http2.status == IoStatus::ok);
  CHECK(http2.dial->take_wire()->input().view() == "settings");
}

TEST_CASE("a forwarded request names the configured upstream, whatever its Host was") {
  const auto forwarded = [](const std::string& target, const config::Address& upstream) {
    const RequestHead head =
        forwarded_request({{}, "OPTIONS", target, "other"}, upstream, {{"egress", 3128}});
    CHECK(head.fields.empty());
    return head.target + " " + head.authority;
  };
  CHECK(forwarded("//other/a?b", {"api", 80}) == "http://api//other/a?b api");
  CHECK(forwarded("/", {"::1", 80}) == "http://[::1]/ [::1]");
  CHECK(forwarded("*", {"::1", 8080}) == "http://[::1]:8080 [::1]:8080");
}

TEST_CASE(
    "a forwarded request's answer is the proxy's only if marked, and not sent only if that is certain") {
  const auto judged = [](int status, std::initializer_list<Field> fields, bool has_content = true,
                         const char* reason = "") -> std::string {
    ResponseHead response{.status = status, .reason = reason};
    for (const Field& field : fields) response.fields.add(field.name, field.value);
    const auto failure = egress_failure_in(response, egress_proxy, has_content);
    if (!failure) return "the upstream's";
    return std::string(failure->fault == Fault::egress_denied ? "denied" : "failed") +
           (failure->sent ? "" : ", not sent");
  };
  CHECK(judged(407, {}) == "denied, not sent");
  CHECK(judged(403, {}) == "the upstream's");

  const Field squid{"Via", "1.1 egress (squid/5.7)"};
  const Field no_connection{"X-Squid-Error", "ERR_CONNECT_FAIL 111"};
  CHECK(judged(503, {squid}) == "the upstream's");
  CHECK(judged(403, {squid, {"X-Squid-Error", "ERR_ACCESS_DENIED 0"}}) == "denied");
  CHECK(judged(411, {squid, {"X-Squid-Error", "ERR_INVALID_REQ 0"}}) == "failed");
  CHECK(judged(502, {squid, {"X-Squid-Error", "ERR_ZERO_SIZE_OBJECT 0"}}) == "failed");
  CHECK(judged(503, {squid, {"X-Squid-Error", "ERR_DNS_FAIL 0"}}, false) == "failed, not sent");
  CHECK(judged(503, {squid, no_connection}) == "failed, not sent");
  CHECK(judged(503, {squid, no_connection}, false) == "failed");
  CHECK(judged(503, {no_connection}) == "failed");
  CHECK(judged(503, {{"Via", "1.1 cdn (squid/4)"}, squid, no_connection}) == "the upstream's");

  const Field tinyproxy{"Server", "tinyproxy/1.11.1"};
  CHECK(judged(401, {tinyproxy}) == "denied, not sent");
  CHECK(judged(500, {tinyproxy}, false, "Unable to connect") == "failed, not sent");
  CHECK(judged(503, {tinyproxy}) == "failed");
  CHECK(judged(403, {tinyproxy, squid}) == "the upstream's");

  CHECK(judged(502, {{"Proxy-Status", "cdn, egress; error=dns_error"}}) == "failed, not sent");
  CHECK(judged(504, {{"Proxy-Status", "\"egress:3128\"; error=http_response_timeout"}}) == "failed");
  CHECK(judged(502, {{"Proxy-Status", "retry-proxy; error=connection_refused"}}) == "the upstream's");
  CHECK(judged(502, {{"Proxy-Status", "cdn; error=dns_error, egress"}}) == "the upstream's");
}

}  // namespace
}  // namespace retry_proxy::testing
