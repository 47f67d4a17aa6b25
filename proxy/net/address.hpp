#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

// Socket addresses, and the lookup of names.
namespace retry_proxy {

// An IPv4, IPv6 or Unix socket address, held by value in the form that system calls take.
class SocketAddress {
 public:
  SocketAddress(const sockaddr* address, socklen_t size)
      : bytes_(reinterpret_cast<const char*>(address), size) {}
  static SocketAddress unix_socket(const std::string& path);
  static SocketAddress of_socket(int fd);

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(bytes_.data()); }
  socklen_t size() const { return static_cast<socklen_t>(bytes_.size()); }
  int family() const { return data()->sa_family; }
  bool operator==(const SocketAddress&) const = default;
  std::size_t hash() const { return std::hash<std::string>{}(bytes_); }

  // Only for an IP address.
  void set_port(std::uint16_t port);

  // Returns "127.0.0.1" or "::1", or nothing for a Unix socket.
  std::string ip() const;
  std::string unix_path() const;
  // Returns "127.0.0.1:80", "[::1]:80" or "unix:/path".
  std::string to_string() const;

 private:
  std::string bytes_;
};

// What the resolver said about a name.
struct Lookup {
  std::vector<SocketAddress> addresses;
  std::string error;          // when there are none
  bool name_unknown = false;  // the resolver said so, rather than failing to answer
};

// Blocks for as long as the system's resolver does, so a worker's thread must not call it.
Lookup look_up(const std::string& host, std::uint16_t port);
bool is_ip_address(const std::string& host);

}  // namespace retry_proxy
