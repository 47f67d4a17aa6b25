#pragma once

#include <memory>

#include "proxy/message/stream.hpp"
#include "proxy/net/linger.hpp"

namespace retry_proxy::http1 {

class ClientRequest;

// Serves a client's requests one after another. Between them it holds no buffer and no parser.
class ClientConnection final : public Task {
 public:
  ClientConnection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire, ClientInfo client);
  ~ClientConnection() override;

  void run() override;

 private:
  enum class State : std::uint8_t { idle, reading_head, serving, lingering, closed };

  // Each returns the next state, or its own to wait.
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
