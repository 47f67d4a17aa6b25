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

}  // namespace

Dial::Dial(EventLoop& loop, Task& task, const SocketAddress& address, TlsPeer* tls, Alpn offer)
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

IoStatus Dial::poll() {
  if (connecting_) {
    const std::optional<int> error = connecting_->connect_result();
    if (!error) return IoStatus::blocked;
    finish_connecting(*error);
  }
  if (failure_.fault != Fault::none) return IoStatus::failed;
  const IoStatus status = tls_stream_ != nullptr ? tls_stream_->handshake() : IoStatus::ok;
  if (status == IoStatus::ok || status == IoStatus::blocked) return status;
  failure_ = tls_stream_->failure();
  failure_.sent = false;
  return IoStatus::failed;
}

void Dial::finish_connecting(int error) {
  std::unique_ptr<Socket> socket = std::move(connecting_);
  if (error != 0) return fail(error);
  if (tls_ == nullptr) {
    transport_ = std::move(socket);
  } else {
    auto stream = std::make_unique<TlsStream>(std::move(socket), *tls_, offer_);
    tls_stream_ = stream.get();
    transport_ = std::move(stream);
  }
}

void Dial::fail(int error) {
  failure_ = {.fault = fault_of(error), .sent = false};
  if (failure_.fault == Fault::unreachable || failure_.fault == Fault::out_of_resources) {
    failure_.detail = std::generic_category().message(error);
  }
}

}  // namespace retry_proxy
