#pragma once

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A connected TCP or Unix socket.
class Socket final : public Transport {
 public:
  Socket(EventLoop& loop, Descriptor descriptor) : watch_(loop, std::move(descriptor)) {}

  void set_task(Task* task) override { watch_.set_task(task); }
  Io read(std::span<char> into) override;
  Io write(std::string_view first, std::string_view second) override;
  bool shutdown_write() override;
  void reset_on_close() override;
  bool peer_closed() const override;
  bool has_news() const override;
  Socket* plain_socket() override { return this; }

  // Move bytes to and from a pipe inside the kernel.
  Io splice_to(int pipe, std::size_t most);
  Io splice_from(int pipe, std::size_t count);

 private:
  bool may_read();
  bool polls(short events) const;

  Watch watch_;
  // The last read came up short, so another would only say EAGAIN.
  bool drained_ = false;
};

}  // namespace retry_proxy
