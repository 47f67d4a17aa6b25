#pragma once

#include <atomic>
#include <optional>

#include "proxy/upstream/connection_limit.hpp"

namespace retry_proxy {

// Shares the process's descriptors between connections from clients and to upstreams, so that a shortage
// makes requests wait and fails none. Upstreams may use what clients do not, and give it back as clients
// come. Each side has a part that the other cannot take. Any thread may call it.
class DescriptorBudget {
 public:
  static constexpr std::size_t least_grace = 8;

  // `total` is what is left after all other uses and the least grace.
  explicit DescriptorBudget(std::size_t total);

  // `wanted` is limits.connections.
  void limit_clients(std::optional<std::size_t> wanted);
  std::size_t most_clients() const { return most_clients_; }
  // Also has idle connections to upstreams closed, if that is what it takes.
  bool has_room_for_client();
  std::atomic<std::size_t>& clients() { return clients_; }
  ConnectionLimit& upstreams() { return upstreams_; }
  // How far a pool with this many connections may go past the upstreams' limit. One with few may, so that a
  // hung upstream cannot shut it out.
  std::size_t grace_for(std::size_t held) const;

 private:
  const std::size_t total_;
  std::atomic<std::size_t> most_clients_{0};
  std::atomic<std::size_t> clients_{0};
  ConnectionLimit upstreams_;
};

}  // namespace retry_proxy
