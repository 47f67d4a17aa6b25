#pragma once

#include <memory>

#include "proxy/message/stream.hpp"
#include "proxy/net/linger.hpp"

namespace retry_proxy::http1 {

class ClientRequest;

// Serves an HTTP/1.1 client's requests one after another, and holds no buffer and no parser between them.
// While a handler runs, the transport wakes the handler and not this task. A response that is broken off must
// never look whole, so where a close could pass for its end the connection is reset.
class ClientConnection final : public Task {
 public:
  ClientConnection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire, ClientInfo client);
  ~ClientConnection() override;

  void run() override;

 private:
  enum class State : std::uint8_t { idle, reading_head, serving, lingering, closed };

  // Each of these returns the next state, or the present one to wait.
  State await_request();
  State read_head();
  State refuse(const Refusal& refusal);
  State hand_over(std::unique_ptr<Task> handler);
  State await_response();

  ConnectionOwner& owner_;
  std::unique_ptr<Wire> wire_;
  ClientInfo client_;
  std::unique_ptr<ClientRequest> request_;
  std::unique_ptr<Task> handler_;
  std::unique_ptr<Linger> linger_;
  State state_ = State::idle;
  TimePoint entered_;
};

}  // namespace retry_proxy::http1
