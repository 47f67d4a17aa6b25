#include "config/no_proxy.hpp"

#include <arpa/inet.h>

#include <array>

namespace retry_proxy::config {
namespace {

struct IpBits {
  std::array<unsigned char, 16> bytes{};
  unsigned count = 0;  // 0 if the text was no IP address

  bool at(unsigned index) const { return (bytes[index / 8] & (0x80U >> index % 8)) != 0; }
};

IpBits bits_of(std::string_view text) {
  text = without_brackets(text);
  IpBits ip;
  const bool is_ipv6 = text.find(':') != std::string_view::npos;
  if (::inet_pton(is_ipv6 ? AF_INET6 : AF_INET, std::string(text).c_str(), ip.bytes.data()) == 1)
    ip.count = is_ipv6 ? 128 : 32;
  return ip;
}

bool is_in_network(const IpBits& ip, std::string_view entry) {
  const IpBits network = bits_of(next_item(entry, '/'));
  const auto length = entry.empty() ? ip.count : parse_number<unsigned>(entry);
  if (network.count != ip.count || !length || *length > ip.count) return false;
  for (unsigned bit = 0; bit < *length; ++bit) {
    if (network.at(bit) != ip.at(bit)) return false;
  }
  return true;
}

bool is_in_domain(std::string_view host, std::string_view domain) {
  const bool only_subdomains = domain.starts_with("*.");
  if (only_subdomains) domain.remove_prefix(1);
  if (domain.starts_with('.')) domain.remove_prefix(1);
  if (domain.ends_with('.')) domain.remove_suffix(1);
  if (host.ends_with('.')) host.remove_suffix(1);
  return (!only_subdomains && iequals(host, domain)) || host.ends_with('.' + to_lower(domain));
}

bool exempts(std::string_view entry, const Address& address) {
  // The end of an IPv6 address without brackets is not a port.
  if (entry.starts_with('[') || std::ranges::count(entry, ':') == 1) {
    const std::string_view host = without_port(entry);
    if (host != entry && parse_number<std::uint16_t>(entry.substr(host.size() + 1)) != address.port)
      return false;
    entry = host;
  }
  if (entry == "*") return true;
  const IpBits ip = bits_of(address.host);
  return ip.count > 0 ? is_in_network(ip, entry) : is_in_domain(address.host, entry);
}

}  // namespace

std::optional<std::string_view> find_in_no_proxy(std::string_view list, const Address& address) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find_first_of(", \t\r\n"));
    if (!entry.empty() && exempts(entry, address)) return entry;
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
  }
  return std::nullopt;
}

}  // namespace retry_proxy::config
