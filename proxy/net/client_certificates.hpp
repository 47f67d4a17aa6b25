#pragma once

#include <span>
#include <string>

#include "proxy/net/handshake_refusal.hpp"

struct ssl_ctx_st;
struct ssl_st;

// The server's side of mutual TLS: whom it lets in, for how long, and why not.
namespace retry_proxy {

// Has the context refuse any client whose certificate does not lead to one of these, which are in DER.
// Returns false if OpenSSL fails. While a handshake lasts, its application data must be a HandshakeRefusal.
bool require_client_certificates(ssl_ctx_st* context, std::span<const std::string> authorities);

// Fills in the reason and the detail, from the OpenSSL error that ended a server's handshake.
void explain_refusal(const ssl_st* ssl, unsigned long error, HandshakeRefusal& refusal);

}  // namespace retry_proxy
