#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy {

// A handler that sends one ready-made reply. It closes the stream once: when the reply has been sent, the
// client has gone, or the client has taken too long to read it.
class Responder final : public Task {
 public:
  Responder(Loop& loop, ClientStream& client, Reply reply);
  void run() override;

 private:
  ClientStream& client_;
  TimePoint give_up_at_;
  bool closed_ = false;
};

}  // namespace retry_proxy
