#pragma once

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

void set_option(int socket, int level, int option, int value);
// For a TCP socket that will connect, or that will listen: accepted sockets inherit the options.
void tune_tcp(const Descriptor& socket);

// A connected TCP or Unix socket.
class Socket final : public Transport {
 public:
  Socket(EventLoop& loop, Descriptor descriptor) : watch_(loop.watches(), std::move(descriptor)) {
    watch_.wait(Direction::read);  // joining the set announces what has already arrived
  }

  void set_task(Task* task) override { watch_.set_task(task); }
  bool may_read() override;
  Io read(std::span<char> into) override;
  Io write(std::string_view first, std::string_view second) override;
  bool shutdown_write() override;
  void reset_on_close() override;
  bool peer_closed() const override;
  bool has_news() const override;
  Socket* plain_socket() override { return this; }

  // For a connect that was begun: nothing until it is over, then zero or the error.
  std::optional<int> connect_result();

  // Move bytes to and from a pipe inside the kernel.
  Io splice_to(int pipe, std::size_t most);
  Io splice_from(int pipe, std::size_t count);

 private:
  // However fast a peer sends, the other sockets get their turn.
  static constexpr int reads_per_turn = 16;

  Io note_read(ssize_t result);
  Io note_write(ssize_t result);

  Watch watch_;
  int reads_left_ = reads_per_turn;
  bool was_reset_ = false;
  bool has_spliced_ = false;
};

}  // namespace retry_proxy
