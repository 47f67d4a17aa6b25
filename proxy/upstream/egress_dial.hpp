#pragma once

#include "config/config.hpp"
#include "proxy/http1/parser.hpp"
#include "proxy/net/dial.hpp"

namespace retry_proxy {

// A dial through an egress proxy: it connects to the proxy, asks for a tunnel with CONNECT, and then makes
// any TLS handshake with the upstream itself. Until the tunnel is up, each failure names the proxy.
class EgressDial final : public Dial {
 public:
  // All of these must outlive the dial.
  struct Way {
    const config::EgressProxy& proxy;
    const config::Address& upstream;
    TlsPeer* tls = nullptr;
    Alpn offer = Alpn::http1;
    bool is_forwarded = false;  // the connection is for forwarded requests, and needs no tunnel
  };

  // `address` is one of the proxy's.
  EgressDial(const Network& network, Task& task, const SocketAddress& address, const Way& way);
  IoStatus poll() override;

 private:
  enum class State : std::uint8_t { connecting, asking, open };

  IoStatus connect();
  IoStatus send_request();
  IoStatus read_reply();
  IoStatus enter_tunnel();
  IoStatus fail(const Failure& cause);

  Way way_;
  State state_ = State::connecting;
  std::unique_ptr<Dial> to_proxy_;
  std::string unsent_;
  ByteQueue input_;
  std::size_t bytes_read_ = 0;
  ResponseHead reply_;
  std::optional<http1::Parser> parser_;
};

}  // namespace retry_proxy
