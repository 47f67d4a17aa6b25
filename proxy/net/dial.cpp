#include "proxy/net/dial.hpp"

#include <system_error>

namespace retry_proxy {
namespace {

Fault fault_of(int error) {
  switch (error) {
    case ECONNREFUSED:
    case ENOENT:  // a Unix socket's file is missing
    case EAGAIN:  // or its queue is full
      return Fault::refused;
    case ECONNRESET:
    case EPIPE: return Fault::reset;
    case ETIMEDOUT: return Fault::connect_timeout;
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
    case ENOSPC: return Fault::out_of_resources;
    default: return Fault::unreachable;
  }
}

class SocketDial final : public Dial {
 public:
  SocketDial(EventLoop& loop, Task& task, const SocketAddress& address, TlsPeer* tls, Alpn offer)
      : tls_(tls), offer_(offer) {
    Descriptor socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket || (::connect(socket.get(), address.data(), address.size()) != 0 && errno != EINPROGRESS)) {
      fail(errno);
      return;
    }
    if (address.family() != AF_UNIX) tune_tcp(socket);
    try {
      connecting_ = std::make_unique<Socket>(loop, std::move(socket));
      connecting_->set_task(&task);
    } catch (const std::system_error& error) {
      fail(error.code().value());
    }
  }

  IoStatus poll() override {
    if (connecting_) {
      const std::optional<int> error = connecting_->poll_connect();
      if (!error) return IoStatus::blocked;
      finish_connecting(*error);
    }
    if (failure.fault != Fault::none) return IoStatus::failed;
    return tls_ == nullptr ? IoStatus::ok : poll_handshake();
  }

 private:
  void finish_connecting(int error) {
    std::unique_ptr<Socket> socket = std::move(connecting_);
    if (error != 0) return fail(error);
    if (tls_ == nullptr) {
      transport = std::move(socket);
    } else {
      transport = std::make_unique<TlsStream>(std::move(socket), *tls_, offer_);
    }
  }

  void fail(int error) {
    failure = {.fault = fault_of(error)};
    if (failure.fault == Fault::unreachable || failure.fault == Fault::out_of_resources) {
      failure.detail = std::generic_category().message(error);
    }
  }

  TlsPeer* tls_;
  Alpn offer_;
  std::unique_ptr<Socket> connecting_;
};

}  // namespace

std::unique_ptr<Wire> Dial::take_wire() {
  auto wire = std::make_unique<Wire>(std::move(transport));
  if (!early_bytes_.empty()) wire->input().append(early_bytes_);
  return wire;
}

IoStatus Dial::poll_handshake() {
  auto& stream = static_cast<TlsStream&>(*transport);
  const IoStatus status = stream.handshake();
  chose_http2 = stream.chose_http2();
  if (status == IoStatus::ok || status == IoStatus::blocked) return status;
  failure = stream.failure();
  return IoStatus::failed;
}

Network real_network(EventLoop& loop) {
  const auto dial = [&loop](Task& task, const SocketAddress& address, TlsPeer* tls, Alpn offer) {
    return std::make_unique<SocketDial>(loop, task, address, tls, offer);
  };
  static const auto names =
      std::make_shared<NameBook>([](const std::string& host) { return look_up(host, 0); });
  return {dial, names};
}

}  // namespace retry_proxy
