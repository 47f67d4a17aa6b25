#include "proxy/net/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace retry_proxy {

SocketAddress SocketAddress::unix_socket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

SocketAddress SocketAddress::of_socket(int fd) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
  return {reinterpret_cast<const sockaddr*>(&address), size};
}

std::string SocketAddress::ip() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (family() == AF_INET) {
    ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(data())->sin_addr, text.data(), text.size());
  } else if (family() == AF_INET6) {
    const in6_addr& address = reinterpret_cast<const sockaddr_in6*>(data())->sin6_addr;
    const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
    ::inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &address.s6_addr[is_ipv4 ? 12 : 0], text.data(), text.size());
  }
  return text.data();
}

void SocketAddress::set_port(std::uint16_t port) {
  // The port lies at the same offset in both families.
  reinterpret_cast<sockaddr_in*>(bytes_.data())->sin_port = htons(port);
}

std::string SocketAddress::unix_path() const { return bytes_.c_str() + offsetof(sockaddr_un, sun_path); }

std::string SocketAddress::to_string() const {
  if (family() == AF_UNIX) return "unix:" + unix_path();
  const std::string port = std::to_string(ntohs(reinterpret_cast<const sockaddr_in*>(data())->sin_port));
  return family() == AF_INET6 ? "[" + ip() + "]:" + port : ip() + ":" + port;
}

Lookup look_up(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return {.error = ::gai_strerror(error), .name_unknown = error == EAI_NONAME};
  }
  Lookup lookup;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    SocketAddress address(entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(lookup.addresses, address) == 0) lookup.addresses.push_back(std::move(address));
  }
  ::freeaddrinfo(found);
  return lookup;
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         ::inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

}  // namespace retry_proxy
