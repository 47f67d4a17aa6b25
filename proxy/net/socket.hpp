#pragma once

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

// Plain sockets, and the options that they are given.
namespace retry_proxy {

void set_option(int socket, int level, int option, int value);
// Sets the options of a TCP socket that will connect or listen. Accepted sockets inherit them.
void tune_tcp(const Descriptor& socket);

// The Transport over a connected TCP or Unix socket. Once a call has blocked, it makes no more system calls
// in that direction until epoll reports a change.
class Socket final : public Transport {
 public:
  Socket(EventLoop& loop, Descriptor descriptor) : watch_(loop.watches(), std::move(descriptor)) {
    // No read is needed to find bytes that have already arrived, because epoll reports them on joining.
    watch_.wait(Direction::read);
  }

  void set_task(Task* task) override { watch_.set_task(task); }
  bool may_read_or_wait() override;
  Io read(std::span<char> into) override;
  Io write(std::string_view first, std::string_view second) override;
  void expect_close() override { expects_close_ = true; }
  bool shutdown_write() override;
  void reset_on_close() override;
  bool peer_closed() const override;
  bool has_news() const override;
  void watch_peer(Duration quiet_for) override;
  bool has_lost_peer(Duration quiet_for) const override;
  Socket* plain_socket() override { return this; }

  // Returns nothing while a connect is under way, and wakes the task when it is over. Then it returns zero or
  // an errno value.
  std::optional<int> poll_connect();

  // These move bytes to and from a pipe inside the kernel. The peer must owe at least `most` bytes: while
  // they come fast, the task is woken for many at once, or after 20 ms.
  Io splice_to(int pipe, std::size_t most);
  Io splice_from(int pipe, std::size_t count);

 private:
  // After this many reads in a row the socket yields, so that a fast peer cannot starve the others.
  static constexpr int reads_per_turn = 16;

  Io note_read(ssize_t result);
  Io note_write(ssize_t result);
  void gather(std::size_t owed);
  void stop_gathering_if_due();

  Watch watch_;
  TimePoint gathers_until_ = never;
  int reads_left_ = reads_per_turn;
  bool was_reset_ = false;
  bool has_spliced_ = false;
  bool flows_fast_ = false;
  bool expects_close_ = false;
};

}  // namespace retry_proxy
