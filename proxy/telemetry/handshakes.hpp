#pragma once

#include "policies/time.hpp"
#include "proxy/net/handshake_refusal.hpp"

// Counts and logs the TLS handshakes with clients that fail. Any thread may call these.
namespace retry_proxy {

// `ip` is empty on a Unix socket.
void note_refused_handshake(const HandshakeRefusal& refusal, std::string_view ip, TimePoint now);
std::uint64_t refused_handshakes(HandshakeRefusal::Reason reason);

}  // namespace retry_proxy
