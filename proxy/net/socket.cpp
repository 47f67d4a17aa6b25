#include "proxy/net/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace retry_proxy {
namespace {

// Left alone, the kernel queues 4 MiB of unsent bytes for each slow reader and charges them to the container.
constexpr int most_unsent = 64 << 10;
// Splicing pays only if the socket takes a whole pipe at once, so such a socket may queue more.
constexpr int most_unsent_when_splicing = 1 << 20;
// A wake-up for each packet would cost more than moving the packet.
constexpr std::size_t most_gathered = 512 << 10;
constexpr Duration longest_gathering{20};
// A peer that sends less than this at a time would gather too little to be worth the delay.
constexpr std::size_t fast_piece = 32 << 10;

}  // namespace

void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

void tune_tcp(const Descriptor& socket) {
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, most_unsent);
}

std::optional<int> Socket::poll_connect() {
  if (!watch_.polls(POLLOUT)) {
    watch_.wait(Direction::write);
    return std::nullopt;
  }
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(watch_.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

void Socket::gather(std::size_t owed) {
  set_option(watch_.fd(), SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(std::min(owed, most_gathered)));
  gathers_until_ = watch_.task()->now() + longest_gathering;
  watch_.task()->wake_at(gathers_until_);
}

// The mark must not outlast one wait, or a message smaller than it would never be reported.
void Socket::stop_gathering_if_due() {
  const bool is_waiting = watch_.waiting(Direction::read);
  if (is_waiting && !watch_.task()->reached_or_wake_at(gathers_until_)) return;
  gathers_until_ = never;
  set_option(watch_.fd(), SOL_SOCKET, SO_RCVLOWAT, 1);
  if (is_waiting) watch_.take_turns();
}

bool Socket::may_read_or_wait() {
  if (gathers_until_ != never) stop_gathering_if_due();
  if (reads_left_ == 0) {
    reads_left_ = reads_per_turn;
    watch_.take_turns();
  }
  return !watch_.waiting(Direction::read);
}

Io Socket::note_read(ssize_t result) {
  return result == 0 && was_reset_ ? Io{IoStatus::failed} : watch_.outcome_or_wait(result, Direction::read);
}

Io Socket::note_write(ssize_t result) {
  // The kernel reports a reset once. If a write takes it, reads would see an orderly end.
  if (result < 0 && errno != EAGAIN && errno != EPIPE) was_reset_ = true;
  return watch_.outcome_or_wait(result, Direction::write);
}

Io Socket::read(std::span<char> into) {
  if (!may_read_or_wait()) return {IoStatus::blocked};
  // glibc's recv() and send() spend 1% of a request on letting the thread be cancelled, which it never is.
  const Io io =
      note_read(::syscall(SYS_recvfrom, watch_.fd(), into.data(), into.size(), 0, nullptr, nullptr));
  // After a short read another would only say EAGAIN, unless a close came with the bytes.
  if (io.status == IoStatus::ok && io.bytes < into.size() && !watch_.hung_up()) watch_.wait(Direction::read);
  reads_left_ = watch_.waiting(Direction::read) ? reads_per_turn : reads_left_ - 1;
  return io;
}

Io Socket::write(std::string_view first, std::string_view second) {
  if (watch_.waiting(Direction::write)) return {IoStatus::blocked};
  const int flags = MSG_NOSIGNAL | (expects_close_ ? MSG_MORE : 0);
  ssize_t result = 0;
  if (second.empty()) {
    result = ::syscall(SYS_sendto, watch_.fd(), first.data(), first.size(), flags, nullptr, 0);
  } else {
    std::array<iovec, 2> parts{
        {{const_cast<char*>(first.data()), first.size()}, {const_cast<char*>(second.data()), second.size()}}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    result = ::sendmsg(watch_.fd(), &message, flags);
  }
  Io io = note_write(result);
  if (io.status == IoStatus::ok && io.bytes < first.size() + second.size()) {
    watch_.wait(Direction::write);
    io.status = IoStatus::blocked;
  }
  return io;
}

Io Socket::splice_to(int pipe, std::size_t most) {
  if (!may_read_or_wait()) return {IoStatus::blocked};
  const Io io = note_read(::splice(watch_.fd(), nullptr, pipe, nullptr, most, SPLICE_F_NONBLOCK));
  if (io.status == IoStatus::blocked && flows_fast_) gather(most);
  flows_fast_ = io.bytes >= fast_piece && io.bytes < most;
  return io;
}

Io Socket::splice_from(int pipe, std::size_t count) {
  if (watch_.waiting(Direction::write)) return {IoStatus::blocked};
  if (!std::exchange(has_spliced_, true))
    set_option(watch_.fd(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, most_unsent_when_splicing);
  return note_write(::splice(pipe, nullptr, watch_.fd(), nullptr, count, SPLICE_F_NONBLOCK));
}

bool Socket::shutdown_write() {
  ::shutdown(watch_.fd(), SHUT_WR);
  return true;
}

void Socket::reset_on_close() {
  const linger none{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(watch_.fd(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

bool Socket::peer_closed() const { return watch_.polls(POLLRDHUP); }

bool Socket::has_news() const { return watch_.polls(POLLIN); }

void Socket::watch_peer(Duration quiet_for) {
  constexpr int probes = 5;
  const auto seconds_in = [](Duration time) {
    constexpr std::int64_t most_allowed = 32'767;
    return static_cast<int>(std::min(std::chrono::ceil<std::chrono::seconds>(time).count(), most_allowed));
  };
  set_option(watch_.fd(), IPPROTO_TCP, TCP_KEEPIDLE, seconds_in(quiet_for));
  set_option(watch_.fd(), IPPROTO_TCP, TCP_KEEPINTVL, seconds_in(quiet_for / probes));
  set_option(watch_.fd(), IPPROTO_TCP, TCP_KEEPCNT, probes);
  set_option(watch_.fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
}

// TCP_USER_TIMEOUT would also end a connection whose peer is alive but slow to read an upload.
bool Socket::has_lost_peer(Duration quiet_for) const {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(watch_.fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_retransmits > 1 && Duration{info.tcpi_last_ack_recv} >= quiet_for;
}

}  // namespace retry_proxy
