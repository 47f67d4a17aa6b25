#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>

#include "policies/text.hpp"
#include "proxy/net/address.hpp"
#include "proxy/net/client_certificates.hpp"
#include "proxy/net/tls.hpp"

namespace retry_proxy {

struct TlsStream::Bridge {
  static int read(BIO* bio, char* into, std::size_t size, std::size_t* done) {
    return report(bio, stream_of(bio).socket_->read({into, size}), BIO_FLAGS_READ, *done);
  }

  static int write(BIO* bio, const char* bytes, std::size_t size, std::size_t* done) {
    return report(bio, stream_of(bio).socket_->write({bytes, size}, {}), BIO_FLAGS_WRITE, *done);
  }

  static BIO_METHOD* method() {
    static BIO_METHOD* const shared = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket");
      BIO_meth_set_read_ex(made, read);
      BIO_meth_set_write_ex(made, write);
      BIO_meth_set_ctrl(made,
                        [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return shared;
  }

  static TlsStream& stream_of(BIO* bio) { return *static_cast<TlsStream*>(BIO_get_data(bio)); }

  static int report(BIO* bio, Io io, int direction, std::size_t& done) {
    stream_of(bio).socket_status_ = io.status;
    done = io.bytes;
    BIO_clear_retry_flags(bio);
    if (io.bytes > 0) return 1;
    if (io.status == IoStatus::blocked) BIO_set_flags(bio, BIO_FLAGS_SHOULD_RETRY | direction);
    return 0;
  }
};

namespace {

bool is_certificate_alert(int reason) {
  constexpr std::array alerts{
      SSL_R_SSLV3_ALERT_BAD_CERTIFICATE,      SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE,
      SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED,  SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED,
      SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN,  SSL_R_TLSV1_ALERT_UNKNOWN_CA,
      SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED};
  return std::ranges::count(alerts, reason) > 0;
}

Failure tls_failure(const SSL* ssl, unsigned long error) {
  const int reason = ERR_GET_REASON(error);
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return {Fault::certificate_rejected, X509_verify_cert_error_string(SSL_get_verify_result(ssl))};
  }
  const char* words = ERR_reason_error_string(error);
  const std::string detail = words != nullptr ? words : "";
  if (is_certificate_alert(reason))
    return {Fault::certificate_rejected, "the upstream refused ours: " + detail};
  return {Fault::tls_failed, detail};
}

// A final dot matters only to the lookup: SNI may not have one, and certificates have none.
std::string name_for_handshake(std::string_view host) {
  if (host.ends_with('.')) host.remove_suffix(1);
  return to_lower(without_brackets(host));
}

}  // namespace

TlsStream::TlsStream(std::unique_ptr<Transport> socket, SSL_CTX* context)
    : socket_(std::move(socket)), ssl_(SSL_new(context)) {
  BIO* bio = BIO_new(Bridge::method());
  if (ssl_ == nullptr || bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_, bio, bio);
}

TlsStream::TlsStream(std::unique_ptr<Transport> socket, const TlsContext& server)
    : TlsStream(std::move(socket), server.get()) {
  SSL_set_accept_state(ssl_);
  refusal_ = std::make_unique<HandshakeRefusal>();
  SSL_set_app_data(ssl_, refusal_.get());
}

TlsStream::TlsStream(std::unique_ptr<Transport> socket, TlsPeer& peer, Alpn offer)
    : TlsStream(std::move(socket), peer.context.get()) {
  SSL_set_connect_state(ssl_);
  SSL_set_app_data(ssl_, &peer);
  const std::string name = name_for_handshake(peer.name);
  if (is_ip_address(name)) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_), name.c_str());
  } else {
    SSL_set_tlsext_host_name(ssl_, name.c_str());
    SSL_set1_host(ssl_, name.c_str());
  }
  if (peer.resumable_session) {
    SSL_SESSION* copy = SSL_SESSION_dup(peer.resumable_session.get());
    SSL_set_session(ssl_, copy);
    SSL_SESSION_free(copy);
  }

  if (offer == Alpn::none) return;
  std::string protocols;
  if (offer != Alpn::http1) protocols += "\x02h2";
  if (offer != Alpn::http2) protocols += "\x08http/1.1";
  SSL_set_alpn_protos(ssl_, reinterpret_cast<const unsigned char*>(protocols.data()),
                      static_cast<unsigned>(protocols.size()));
}

TlsStream::~TlsStream() { SSL_free(ssl_); }

IoStatus TlsStream::note_error(int result) {
  const int error = SSL_get_error(ssl_, result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return IoStatus::blocked;
  if (error == SSL_ERROR_ZERO_RETURN) return IoStatus::end;
  const bool cut = socket_status_ == IoStatus::end;
  if (cut) {
    failure_ = {.fault = Fault::closed_early};
  } else if (error == SSL_ERROR_SSL) {
    failure_ = tls_failure(ssl_, ERR_peek_last_error());
    if (refusal_) explain_refusal(ssl_, ERR_peek_last_error(), *refusal_);
  }
  // OpenSSL's error queue belongs to the thread, so an error left there would be blamed on another
  // connection.
  ERR_clear_error();
  return cut ? IoStatus::cut : IoStatus::failed;
}

IoStatus TlsStream::handshake() {
  const int result = SSL_do_handshake(ssl_);
  return result == 1 ? IoStatus::ok : note_error(result);
}

bool TlsStream::chose_http2() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return std::string_view(reinterpret_cast<const char*>(name), size) == "h2";
}

const HandshakeRefusal* TlsStream::refusal() const {
  return refusal_ && !refusal_->detail.empty() ? refusal_.get() : nullptr;
}

bool TlsStream::may_read_or_wait() {
  return read_status_ != IoStatus::ok || SSL_has_pending(ssl_) == 1 || SSL_is_init_finished(ssl_) == 0 ||
         socket_->may_read_or_wait();
}

Io TlsStream::read(std::span<char> into) {
  std::size_t total = 0;
  while (read_status_ == IoStatus::ok && total < into.size() && (total == 0 || SSL_has_pending(ssl_) == 1)) {
    std::size_t count = 0;
    if (SSL_read_ex(ssl_, into.data() + total, into.size() - total, &count) != 1)
      read_status_ = note_error(0);
    total += count;
  }
  if (total > 0 && refusal_) {
    SSL_set_app_data(ssl_, nullptr);
    refusal_.reset();
  }
  const IoStatus status = total > 0 ? IoStatus::ok : read_status_;
  if (read_status_ == IoStatus::blocked) read_status_ = IoStatus::ok;
  return {status, total};
}

Io TlsStream::write(std::string_view first, std::string_view second) {
  Io io;
  for (std::string_view bytes : {first, second}) {
    while (!bytes.empty()) {
      std::size_t count = 0;
      if (SSL_write_ex(ssl_, bytes.data(), bytes.size(), &count) != 1) return {note_error(0), io.bytes};
      io.bytes += count;
      bytes.remove_prefix(count);
    }
  }
  return io;
}

bool TlsStream::shutdown_write() {
  const int result = SSL_shutdown(ssl_);
  if (result < 0 && note_error(result) == IoStatus::blocked) return false;
  return socket_->shutdown_write();
}

}  // namespace retry_proxy
