#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "proxy/net/failure.hpp"

// The interface that plain and TLS connections share, and the results of reading and writing.
namespace retry_proxy {

class Socket;
class Task;

enum class IoStatus : std::uint8_t {
  ok,
  blocked,  // the task will be woken
  end,
  cut,  // closed without TLS's close_notify, so the end may be forged
  failed,
};

struct Io {
  IoStatus status = IoStatus::ok;
  std::size_t bytes = 0;
};

// What a writer has handed over and is still waiting to see sent.
struct Backlog {
  std::size_t bytes = 0;
  // Something that `bytes` does not count is also unsent: a shutdown, or an HTTP/2 stream's head or end.
  bool has_framing = false;
  // The other side will take no more, so what is unsent will stay so.
  bool is_closed = false;

  bool empty() const { return bytes == 0 && !has_framing; }
};

// A non-blocking byte stream, plain or TLS. After a call says `blocked`, the transport wakes its task when
// that call is worth repeating. Nothing else wakes the task, so it must read until it is blocked.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void set_task(Task* task) = 0;
  // Returns false if read() would say `blocked`, and then wakes the task as read() would. Asking first spares
  // the caller a buffer.
  virtual bool may_read_or_wait() = 0;
  virtual Io read(std::span<char> into) = 0;
  // Sends `first` and then `second`, and reports the bytes taken whatever the status. The next call must
  // begin with the bytes that were left, because TLS may have encrypted them already.
  virtual Io write(std::string_view first, std::string_view second) = 0;
  // Says that a close or a shutdown will follow the next bytes at once, so that they may share its packet. If
  // none does, the kernel sends them after 200 ms.
  virtual void expect_close() {}
  // Closes the sending side. If it returns false, call it again when the task is woken.
  virtual bool shutdown_write() = 0;
  // Makes the close a reset, which a peer cannot take for an orderly end.
  virtual void reset_on_close() = 0;
  // Asks the kernel, and so sees a close behind unread bytes.
  virtual bool peer_closed() const = 0;
  // Asks the kernel whether bytes or a close have arrived that no wake has announced yet.
  virtual bool has_news() const = 0;
  // Has the kernel probe a connection that has been silent for this long, and fail it after as long again.
  virtual void watch_peer(Duration /*quiet_for*/) {}
  // Asks the kernel whether it has been resending bytes for this long, with no word from the peer.
  virtual bool has_lost_peer(Duration /*quiet_for*/) const { return false; }
  // Says why a read or a write has failed.
  virtual Failure failure() const { return {.fault = Fault::reset}; }
  // Returns the socket if bytes pass through it unchanged, and so may be spliced.
  virtual Socket* plain_socket() { return nullptr; }
};

}  // namespace retry_proxy
