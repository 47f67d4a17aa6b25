#include "tests/proxy/pools.hpp"

namespace retry_proxy::testing {

TEST_CASE_FIXTURE(Pools, "a connection is used again until it has been idle too long") {
  Balancer& one = balancer();
  finish(borrow(one));
  loop.advance(59s);
  finish(borrow(one));
  CHECK(lines.size() == 1);
  loop.advance(1min);
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "a connection is let go a second before the upstream says it will") {
  Balancer& one = balancer();
  finish(borrow(one), "Keep-Alive: timeout=5\r\n");
  loop.advance(3'999ms);
  CHECK(open_lines() == 1);
  loop.advance(1ms);
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "a connection that cannot be trusted is not used again") {
  Balancer& one = balancer();
  Borrower& first = borrow(one);
  SUBCASE("its request was cancelled") { drop(first); }
  SUBCASE("the upstream said it would close") { finish(first, "Connection: close\r\n"); }
  SUBCASE("it closed while idle") {
    finish(first);
    lines[0].far.close(IoStatus::end);
  }
  SUBCASE("it spoke while idle") {
    finish(first);
    lines[0].far.send("HTTP/1.1 408 Request Timeout\r\n\r\n");
  }
  loop.settle();
  CHECK(open_lines() == 0);
}

TEST_CASE_FIXTURE(Pools, "the time to connect covers an egress proxy's answer, and the timeout names it") {
  Borrower& borrower = borrow(proxied(false));
  CHECK((pool(0).names() == nullptr && open_lines("192.0.2.9") == 1));
  loop.advance(1'999ms);
  CHECK(borrower.lease);
  loop.advance(1ms);
  CHECK(borrower.failure.text() == "connection timeout: through the egress proxy 192.0.2.9:3128");
  CHECK((!borrower.failure.sent && open_lines() == 0));
}

TEST_CASE_FIXTURE(Pools, "HTTP/2 settings that come with the answer to CONNECT are not lost") {
  Balancer& one = proxied(false, config::Http2::always);
  Borrower& first = borrow(one);
  open_tunnel(std::string(http2_settings));
  CHECK((first.stream && borrow(one).stream && dials == 1));
}

TEST_CASE_FIXTURE(Pools, "tunnels and connections for forwarding are never taken for each other") {
  const std::string forwarded =
      "GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\nProxy-Authorization: Basic YTpi\r\n\r\n";
  Balancer& one = proxied(true);
  finish(borrow(one));
  Borrower& upgrade = borrow(one, {.connect_timeout = 2s, .http1_only = true});
  open_tunnel();
  finish(upgrade);
  finish(borrow(one));
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].far.received == forwarded + forwarded);
  CHECK(lines[1].far.received == "GET / HTTP/1.1\r\nHost: app\r\n\r\n");
}

TEST_CASE_FIXTURE(Pools, "a connection to tinyproxy, which closes it unannounced, is not used again") {
  finish(borrow(proxied(true)), "Via: 1.1 cdn, 1.1 egress (tinyproxy/1.11.1)\r\n");
  CHECK((dials == 1 && open_lines() == 0));
}

}  // namespace retry_proxy::testing
