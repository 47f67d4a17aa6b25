#pragma once

#include <memory>

#include "proxy/net/address.hpp"
#include "proxy/net/tls.hpp"

namespace retry_proxy {

// Connects to one address, and shakes hands if given a TLS peer.
class Dial {
 public:
  Dial(EventLoop& loop, Task& task, const SocketAddress& address, TlsPeer* tls, Alpn offer);

  // ok, blocked or failed.
  IoStatus poll();
  bool connected() const { return transport_ != nullptr; }
  bool chose_http2() const { return tls_stream_ != nullptr && tls_stream_->chose_http2(); }
  std::unique_ptr<Transport> take_transport() { return std::move(transport_); }
  const Failure& failure() const { return failure_; }

 private:
  void finish_connecting(int error);
  void fail(int error);

  TlsPeer* tls_;
  Alpn offer_;
  std::unique_ptr<Socket> connecting_;
  std::unique_ptr<Transport> transport_;
  TlsStream* tls_stream_ = nullptr;
  Failure failure_;
};

}  // namespace retry_proxy
