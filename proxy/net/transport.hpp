#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "proxy/net/failure.hpp"

namespace retry_proxy {

class Socket;
class Task;

enum class IoStatus : std::uint8_t {
  ok,
  blocked,  // the task will be woken
  end,
  cut,  // closed without TLS's goodbye, so the end may be forged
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

// A non-blocking byte stream, plain or TLS.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void set_task(Task* task) = 0;
  // False: read() would say `blocked`, and the task will be woken. Costs no buffer and no read.
  virtual bool may_read() = 0;
  virtual Io read(std::span<char> into) = 0;
  // Reports the bytes taken whatever the status. The rest must be the next bytes offered.
  virtual Io write(std::string_view first, std::string_view second) = 0;
  // False: call again when woken.
  virtual bool shutdown_write() = 0;
  // Makes the close a reset, which a peer cannot take for an orderly end.
  virtual void reset_on_close() = 0;
  // Asks the kernel, and so sees a close behind unread bytes.
  virtual bool peer_closed() const = 0;
  // Whether bytes or a close have arrived that no wake has announced yet.
  virtual bool has_news() const = 0;
  virtual Failure failure() const { return {.fault = Fault::reset}; }
  // The socket, if bytes pass through it unchanged.
  virtual Socket* plain_socket() { return nullptr; }
};

}  // namespace retry_proxy
