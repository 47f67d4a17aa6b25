#pragma once

#include "proxy/net/task.hpp"
#include "proxy/net/wire.hpp"

namespace retry_proxy {

// Ends a connection gently. Closing with bytes unread sends a reset, which can destroy the last response
// before the client has read it, so input is discarded until the client closes or falls silent.
class Linger {
 public:
  Linger(Wire& wire, TimePoint now) : wire_(wire), began_(now), last_heard_(now) { wire.end_output(); }

  // True when the wire may be closed.
  bool poll(Task& task, bool hurry);

 private:
  Wire& wire_;
  TimePoint began_;
  TimePoint last_heard_;
};

}  // namespace retry_proxy
