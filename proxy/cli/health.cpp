#include <fmt/core.h>

#include "config/scalars.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/upstream/pool_lease.hpp"

namespace retry_proxy::cli {
namespace {

constexpr Duration patience{2'000};

// Asks /readyz once.
class Probe final : public Task {
 public:
  Probe(EventLoop& loop, const config::Address& address)
      : Task(loop),
        loop_(loop),
        deadline_(now() + patience),
        network_(real_network(loop)),
        pool_(loop, network_, std::make_shared<Upstream>(), {.address = address}),
        lease_(pool_, 0, *this, {}, visits_, ties_) {
    wake();
  }

  void run() override {
    verdict = poll();
    if (verdict) loop_.stop();
  }

  std::optional<std::string> verdict;  // empty text: ready

 private:
  std::optional<std::string> poll() {
    if (reached_or_wake_at(deadline_)) return "no answer within " + format_duration(patience);
    if (!stream_) {
      const IoStatus status = lease_.poll();
      if (status == IoStatus::blocked) return std::nullopt;
      if (status != IoStatus::ok) return lease_.failure().text();
      RequestHead request;
      request.method = "GET";
      request.target = "/readyz";
      request.authority = "localhost";
      stream_ = lease_.open(request);
    }
    stream_->flush();
    const HeadStatus head = stream_->read_head();
    if (head == HeadStatus::pending) return std::nullopt;
    if (head == HeadStatus::failed) return stream_->failure().text();
    const int status = stream_->response().status;
    return status == 200 ? "" : fmt::format("/readyz says {}", status);
  }

  EventLoop& loop_;
  TimePoint deadline_;
  Network network_;
  Pool pool_;
  Visits visits_;
  Ties ties_;
  PoolLease lease_;
  std::unique_ptr<UpstreamStream> stream_;
};

}  // namespace

int health(const std::string& admin) {
  auto parsed = config::parse_listen_address(admin);
  if (const auto* cause = std::get_if<std::string>(&parsed)) return refuse("--admin: " + *cause);
  auto& address = std::get<config::Address>(parsed);
  if (address.host.empty()) address.host = "127.0.0.1";

  EventLoop loop;
  Probe probe(loop, address);
  loop.run();
  if (probe.verdict->empty()) {
    fmt::print("ready\n");
    return exit_ok;
  }
  fmt::print(stderr, "retry-proxy: {} is not ready: {}\n", to_string(address), *probe.verdict);
  return exit_failed;
}

}  // namespace retry_proxy::cli
