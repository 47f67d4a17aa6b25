#pragma once

#include <doctest/doctest.h>

#include <list>
#include <set>

#include "proxy/upstream/balancer.hpp"
#include "tests/support/fake_loop.hpp"
#include "tests/support/fake_transport.hpp"

namespace retry_proxy::testing {

using namespace std::chrono_literals;

inline constexpr std::string_view http2_settings{"\0\0\0\4\0\0\0\0\0", 9};

// One attempt: it takes a lease, and sends a request once it has a connection.
struct Borrower final : Task {
  Borrower(Loop& on, Connector& connector, const LeaseTerms& terms, Visits earlier)
      : Task(on), visits(std::move(earlier)), lease(connector.lease(*this, terms, visits, ties)) {
    wake();
  }

  void run() override {
    if (!lease) return;
    const IoStatus status = lease->poll();
    endpoint = lease->endpoint();
    if (status == IoStatus::blocked) return;
    if (status == IoStatus::ok) stream = lease->open({{}, "GET", "/", "app"});
    if (stream) stream->flush();
    failure = lease->failure();
    lease.reset();
  }

  Visits visits;
  Ties ties;
  std::unique_ptr<Lease> lease;
  std::unique_ptr<UpstreamStream> stream;
  Failure failure;
  std::size_t endpoint = 0;
};

// Pools of one upstream on a fake network. They reach each other only by mail, as those of two workers do.
class Pools {
 public:
  struct Line {
    std::string ip;
    FarEnd far;
  };

  explicit Pools(std::size_t descriptor_count = 10'000) : descriptors(descriptor_count) {}

  Balancer& balancer(const std::vector<std::string>& hosts = {"192.0.2.1"}, config::Http2 http2 = {}) {
    std::vector<std::shared_ptr<Pool>> own;
    own.reserve(hosts.size());
    for (const std::string& host : hosts) {
      own.push_back(pools_.emplace_back(std::make_shared<Pool>(
          loop, network_, descriptors, upstream,
          PoolSettings{
              .address = {host, 80}, .http2 = http2, .idle_timeout = 1min, .dead_after = dead_after})));
    }
    return balancers_.emplace_back(std::move(own));
  }

  // Its URL is http://api.test, and its egress proxy is at 192.0.2.9.
  Balancer& proxied(bool is_forwarded, config::Http2 http2 = {}) {
    const PoolSettings settings{.address = {"api.test", 80},
                                .http2 = http2,
                                .proxy = config::EgressProxy{{"192.0.2.9", 3128}, "Basic YTpi"},
                                .is_forwarded = is_forwarded};
    pools_.push_back(std::make_shared<Pool>(loop, network_, descriptors, upstream, settings));
    return balancers_.emplace_back(std::vector{pools_.back()});
  }

  // Has the egress proxy agree to the last connection's CONNECT, and forgets what was asked.
  void open_tunnel(const std::string& early_bytes = "") {
    REQUIRE(std::exchange(lines.back().far.received, "").starts_with("CONNECT api.test:80 "));
    lines.back().far.send("HTTP/1.1 200 OK\r\n\r\n" + early_bytes);
    loop.settle();
  }

  Borrower& borrow(Connector& connector, const LeaseTerms& terms = {2s, 30s}, const Visits& visits = {}) {
    Borrower& borrower = borrowers_.emplace_back(loop, connector, terms, visits);
    loop.settle();
    return borrower;
  }

  // Answers its request, which frees the connection.
  void finish(Borrower& borrower, const std::string& fields = "") {
    REQUIRE(borrower.stream);
    const auto line = std::ranges::find_if(lines, [&](Line& one) { return one.far.serves(borrower); });
    REQUIRE(line != lines.end());
    line->far.send("HTTP/1.1 204 No Content\r\n" + fields + "\r\n");
    REQUIRE(borrower.stream->read_head() == HeadStatus::final);
    drop(borrower);
  }

  void drop(Borrower& borrower) {
    borrower.stream.reset();
    borrower.lease.reset();
    loop.settle();
  }

  // Closes the upstream's end of the connections that the proxy has shut down.
  void answer_shutdowns() {
    for (Line& line : lines) {
      if (line.far.saw_shutdown) line.far.close(IoStatus::end);
    }
    loop.settle();
  }

  long open_lines(std::string_view only_to = "") const {
    return std::ranges::count_if(lines, [&](const Line& line) {
      return (only_to.empty() || line.ip == only_to) && !line.far.saw_close;
    });
  }

  Pool& pool(std::size_t number) { return *pools_[number]; }

  FakeLoop loop;
  DescriptorBudget descriptors;
  std::shared_ptr<Upstream> upstream = std::make_shared<Upstream>();
  std::deque<Line> lines;
  std::set<std::string> refusing;
  std::set<std::string> silent;
  std::set<std::string> mute;  // they accept, and send no HTTP/2 settings
  Timeout dead_after;
  bool has_descriptors = true;
  int dials = 0;

 private:
  struct FakeDial final : Dial {
    IoStatus poll() override { return status; }
    IoStatus status = IoStatus::ok;
  };

  std::unique_ptr<Dial> dial(Task& task, const std::string& ip, Alpn offer) {
    ++dials;
    auto result = std::make_unique<FakeDial>();
    if (silent.contains(ip)) {
      result->status = IoStatus::blocked;
    } else if (refusing.contains(ip) || !has_descriptors) {
      result->status = IoStatus::failed;
      result->failure = {has_descriptors ? Fault::refused : Fault::out_of_resources};
    } else {
      FarEnd& far = lines.emplace_back(Line{ip}).far;
      if (offer == Alpn::http2 && !mute.contains(ip)) far.send(http2_settings);
      result->transport = std::make_unique<FakeTransport>(far);
      result->transport->set_task(&task);
    }
    return result;
  }

  Network network_{
      [this](Task& task, const SocketAddress& address, TlsPeer*, Alpn offer) {
        return dial(task, address.ip(), offer);
      },
      std::make_shared<NameBook>([](const std::string&) {
        return Lookup{{look_up("192.0.2.1", 0).addresses[0], look_up("192.0.2.2", 0).addresses[0]}};
      })};
  std::vector<std::shared_ptr<Pool>> pools_;
  std::list<Balancer> balancers_;
  std::list<Borrower> borrowers_;
};

}  // namespace retry_proxy::testing
