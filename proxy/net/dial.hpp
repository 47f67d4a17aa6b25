#pragma once

#include <memory>

#include "proxy/net/name_book.hpp"
#include "proxy/net/tls.hpp"
#include "proxy/net/wire.hpp"

namespace retry_proxy {

// One try at connecting to one address, with the TLS handshake if there is one. Destroying it gives up.
class Dial {
 public:
  virtual ~Dial() = default;
  // Gives ok, blocked or failed.
  virtual IoStatus poll() = 0;
  // Takes the transport, together with whatever has been read from it already.
  std::unique_ptr<Wire> take_wire();

  std::unique_ptr<Transport> transport;  // set once the address has accepted, and usable after ok
  bool chose_http2 = false;
  Failure failure;

 protected:
  // The transport must be a TlsStream.
  IoStatus poll_handshake();

  std::string early_bytes_;  // an HTTP/2 server's, which came behind the reply that opened a tunnel to it
};

// How pools reach the world. Tests put fakes here.
struct Network {
  std::function<std::unique_ptr<Dial>(Task&, const SocketAddress&, TlsPeer*, Alpn offer)> dial;
  std::shared_ptr<NameBook> names;
};

Network real_network(EventLoop& loop);

}  // namespace retry_proxy
