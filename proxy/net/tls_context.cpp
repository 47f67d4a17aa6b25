#include <openssl/err.h>
#include <openssl/ssl.h>

#include <stdexcept>
#include <system_error>

#include "proxy/net/client_certificates.hpp"
#include "proxy/net/tls.hpp"

namespace retry_proxy {
namespace {

void require(int result, const std::string& what) {
  if (result == 1) return;
  const unsigned long error = ERR_peek_error();
  const char* words = ERR_reason_error_string(error);
  std::string reason = words != nullptr ? words : "unknown error";
  if (ERR_SYSTEM_ERROR(error)) reason = std::generic_category().message(ERR_GET_REASON(error));
  ERR_clear_error();
  throw std::runtime_error(what + ": " + reason);
}

int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned offered_size, void*) {
  static constexpr unsigned char ours[] = "\x02h2\x08http/1.1";
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, ours,
                                           sizeof ours - 1, offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

int keep_session(SSL* ssl, SSL_SESSION* session) {
  static_cast<TlsPeer*>(SSL_get_app_data(ssl))
      ->resumable_session.reset(SSL_SESSION_dup(session), SSL_SESSION_free);
  return 0;
}

}  // namespace

TlsContext::TlsContext(bool is_server)
    : context_(SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method()), SSL_CTX_free) {
  require(context_ ? 1 : 0, "cannot set up TLS");
  SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  SSL_CTX_set_options(get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(
      get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(get(), 1);
  // OpenSSL would otherwise ask for an encrypted key's password on the terminal.
  SSL_CTX_set_default_passwd_cb(get(), [](char*, int, int, void*) { return 0; });
}

void TlsContext::use_certificate(const std::string& cert_file, const std::string& key_file) {
  require(SSL_CTX_use_certificate_chain_file(get(), cert_file.c_str()),
          "cannot load the certificate " + cert_file);
  require(SSL_CTX_use_PrivateKey_file(get(), key_file.c_str(), SSL_FILETYPE_PEM),
          "cannot load the key " + key_file);
  require(SSL_CTX_check_private_key(get()), "the key " + key_file + " is not that of " + cert_file);
}

TlsContext TlsContext::for_server(const std::string& cert_file, const std::string& key_file,
                                  std::span<const std::string> client_authorities) {
  TlsContext context(true);
  context.use_certificate(cert_file, key_file);
  if (!client_authorities.empty()) {
    require(require_client_certificates(context.get(), client_authorities) ? 1 : 0,
            "cannot use the authorities in client_ca_file");
  }
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, nullptr);
  return context;
}

TlsContext TlsContext::for_client(bool verify, const std::string& ca_file, const std::string& cert_file,
                                  const std::string& key_file) {
  TlsContext context(false);
  if (!cert_file.empty()) context.use_certificate(cert_file, key_file);
  if (!ca_file.empty()) {
    require(SSL_CTX_load_verify_file(context.get(), ca_file.c_str()),
            "cannot load the authorities in " + ca_file);
  } else if (verify) {
    require(SSL_CTX_set_default_verify_paths(context.get()), "cannot load the system's authorities");
  }
  SSL_CTX_set_verify(context.get(), verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
  SSL_CTX_sess_set_new_cb(context.get(), keep_session);
  return context;
}

}  // namespace retry_proxy
