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
