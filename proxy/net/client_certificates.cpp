#include "proxy/net/client_certificates.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <limits>
#include <memory>

namespace retry_proxy {
namespace {

constexpr std::size_t longest_name = 200;
// Clients refuse a much larger request for a certificate. Without the names, they send the one they have.
constexpr int most_bytes_of_names = 24 << 10;

std::string text_of_name(const X509_NAME* name) {
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new(BIO_s_mem()), BIO_free);
  // This form escapes control characters and all that is not ASCII.
  if (!text || X509_NAME_print_ex(text.get(), name, 0, XN_FLAG_RFC2253) <= 0) return {};
  std::string start(longest_name, '\0');
  start.resize(std::max(BIO_read(text.get(), start.data(), longest_name), 0));
  return start;
}

// OpenSSL does not keep a certificate that it has refused.
int note_faulty_certificate(int is_good, X509_STORE_CTX* check) {
  const X509* certificate = X509_STORE_CTX_get_current_cert(check);
  if (is_good == 1 || certificate == nullptr) return is_good;
  const auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()));
  auto& refusal = *static_cast<HandshakeRefusal*>(SSL_get_app_data(ssl));
  refusal.subject = text_of_name(X509_get_subject_name(certificate));
  refusal.issuer = text_of_name(X509_get_issuer_name(certificate));
  return is_good;
}

// A resumed session is not verified again and earns a new ticket, so it could outlive its certificates for
// ever. Each ticket therefore holds the time at which the first of them expires.
int write_expiry_in_ticket(SSL* ssl, void*) {
  if (SSL_session_reused(ssl) == 1) return 1;
  std::time_t expiry = std::numeric_limits<std::time_t>::max();
  const auto* chain = SSL_get0_verified_chain(ssl);
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    std::tm end{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, i)), &end) != 1) return 0;
    expiry = std::min(expiry, ::timegm(&end));
  }
  return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &expiry, sizeof expiry);
}

SSL_TICKET_RETURN judge_ticket(SSL*, SSL_SESSION* session, const unsigned char*, std::size_t,
                               SSL_TICKET_STATUS status, void*) {
  if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW)
    return SSL_TICKET_RETURN_IGNORE_RENEW;
  void* data = nullptr;
  std::size_t size = 0;
  std::time_t expiry = 0;
  SSL_SESSION_get0_ticket_appdata(session, &data, &size);
  if (size == sizeof expiry) std::memcpy(&expiry, data, size);
  if (std::time(nullptr) >= expiry) return SSL_TICKET_RETURN_IGNORE_RENEW;
  return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

HandshakeRefusal::Reason reason_for_verdict(long verdict) {
  switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED: return HandshakeRefusal::expired;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN: return HandshakeRefusal::unknown_authority;
    default: return HandshakeRefusal::bad_certificate;
  }
}

}  // namespace

bool require_client_certificates(SSL_CTX* context, std::span<const std::string> authorities) {
  // In the context's own store, these would also be added to the chain that the proxy presents.
  const std::unique_ptr<X509_STORE, void (*)(X509_STORE*)> store(X509_STORE_new(), X509_STORE_free);
  if (!store || SSL_CTX_set1_verify_cert_store(context, store.get()) != 1) return false;
  int bytes_of_names = 0;
  for (const std::string& der : authorities) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
    const std::unique_ptr<X509, void (*)(X509*)> authority(
        d2i_X509(nullptr, &bytes, static_cast<long>(der.size())), X509_free);
    if (!authority || X509_STORE_add_cert(store.get(), authority.get()) != 1 ||
        SSL_CTX_add_client_CA(context, authority.get()) != 1) {
      return false;
    }
    bytes_of_names += i2d_X509_NAME(X509_get_subject_name(authority.get()), nullptr);
  }
  if (bytes_of_names > most_bytes_of_names) SSL_CTX_set_client_CA_list(context, sk_X509_NAME_new_null());
  // An intermediate can then be trusted without its root, and so without the root's other intermediates.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, note_faulty_certificate);

  // Only tickets resume a session. Each context has its own key for them, so none outlives its authorities.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  // Without an id, OpenSSL fails the handshake of a client that tries to resume.
  static constexpr unsigned char id[] = "retry-proxy";
  return SSL_CTX_set_session_id_context(context, id, sizeof id - 1) == 1 &&
         SSL_CTX_set_session_ticket_cb(context, write_expiry_in_ticket, judge_ticket, nullptr) == 1;
}

void explain_refusal(const SSL* ssl, unsigned long error, HandshakeRefusal& refusal) {
  const int reason = ERR_GET_REASON(error);
  const char* words = ERR_reason_error_string(error);
  refusal.detail = words != nullptr ? words : "unknown error";
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    refusal.reason = reason_for_verdict(SSL_get_verify_result(ssl));
    refusal.detail = X509_verify_cert_error_string(SSL_get_verify_result(ssl));
  } else if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
    refusal.reason = HandshakeRefusal::no_certificate;
  } else if (reason >= SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX) {
    refusal.reason = HandshakeRefusal::client_alert;
  }
}

}  // namespace retry_proxy
