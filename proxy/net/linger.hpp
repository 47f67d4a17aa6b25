#pragma once

#include "proxy/net/task.hpp"
#include "proxy/net/wire.hpp"

namespace retry_proxy {

// Ends a connection without losing its last response. Closing with bytes unread sends a reset, which can
// destroy that response before the client has read it. So this shuts down the output, and discards input
// until the client closes or falls silent. The wire must outlive it.
class Linger {
 public:
  Linger(Wire& wire, TimePoint now) : wire_(wire), began_(now), last_heard_(now) { wire.end_output(); }

  // Returns true when the wire may be closed. With `hurry`, a shorter silence is enough.
  bool poll(Task& task, bool hurry);

 private:
  Wire& wire_;
  TimePoint began_;
  TimePoint last_heard_;
};

}  // namespace retry_proxy
