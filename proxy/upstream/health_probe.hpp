#pragma once

#include "config/config.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/dial.hpp"
#include "proxy/net/wire.hpp"

namespace retry_proxy {

namespace http2 {
class UpstreamConnection;
}

// One health check of one address. It has a connection of its own, so it finds a listener that has gone, and
// never waits under max_connections. Destroying it gives up.
class HealthProbe {
 public:
  // All of these must outlive the probe.
  struct Subject {
    const config::Upstream& upstream;
    const config::Endpoint& endpoint;
    TlsPeer* tls = nullptr;
  };
  struct Verdict {
    std::string fault;  // empty if the check passed; our own words, never the peer's
    bool is_our_doing = false;
  };

  HealthProbe(Task& task, const Network& network, const Subject& subject, const SocketAddress& address);
  ~HealthProbe();
  // Gives nothing until the check is over.
  std::optional<Verdict> poll();

 private:
  std::optional<Verdict> connect();
  std::optional<Verdict> read_head();
  std::optional<Verdict> read_body();
  void send_request();
  bool is_forwarded() const { return subject_.upstream.is_forwarded(subject_.endpoint); }
  const config::HealthCheck& check() const { return *subject_.upstream.health_check; }

  Task& task_;
  Subject subject_;
  TimePoint deadline_;
  std::unique_ptr<Dial> dial_;
  std::optional<Wire> wire_;
  std::shared_ptr<http2::UpstreamConnection> http2_;
  std::unique_ptr<UpstreamStream> stream_;
  bool has_head_ = false;
  std::string body_;
};

}  // namespace retry_proxy
