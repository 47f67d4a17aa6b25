#pragma once

#include <functional>

#include "proxy/net/address.hpp"
#include "proxy/net/event_loop.hpp"

namespace retry_proxy {

// Binds and listens. An empty host means all interfaces. Throws std::runtime_error.
Descriptor listen_on_tcp(const std::string& host, std::uint16_t port);
Descriptor listen_on_unix(const std::string& path);

// Accepts connections, pausing while there is no room or no descriptor for another.
class Listener final : public Task {
 public:
  using HasRoom = std::function<bool()>;
  using Accepted = std::function<void(Descriptor socket, std::string ip)>;

  Listener(EventLoop& loop, Descriptor socket, HasRoom has_room, Accepted accepted);
  ~Listener() override;

  const SocketAddress& address() const { return address_; }
  // Takes in the connections that the kernel has already completed, which closing would reset.
  void accept_backlog();
  void run() override;

 private:
  // Zero, or the error.
  int accept_one();

  SocketAddress address_;
  Watch watch_;
  HasRoom has_room_;
  Accepted accepted_;
};

}  // namespace retry_proxy
