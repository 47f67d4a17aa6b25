#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace retry_proxy {

// Why the TLS handshake with a client failed.
struct HandshakeRefusal {
  enum Reason : std::uint8_t {
    no_certificate,
    unknown_authority,
    expired,
    bad_certificate,
    client_alert,
    protocol,
  };
  static constexpr auto reason_names = std::to_array<std::string_view>(
      {"no_certificate", "unknown_authority", "expired", "bad_certificate", "client_alert", "protocol"});

  Reason reason = protocol;
  std::string detail;  // OpenSSL's words
  // Of the certificate at fault, if there is one. The client chose these, so they are cut short and ASCII.
  std::string subject;
  std::string issuer;
};

}  // namespace retry_proxy
