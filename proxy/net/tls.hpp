#pragma once

#include <memory>
#include <span>
#include <string>

#include "proxy/net/handshake_refusal.hpp"
#include "proxy/net/socket.hpp"

struct ssl_ctx_st;
struct ssl_st;
struct ssl_session_st;

// TLS for clients and for upstreams. OpenSSL's headers stay in the source files.
namespace retry_proxy {

// Certificates and settings, read once and shared by all workers. The factories throw std::runtime_error.
class TlsContext {
 public:
  // With any client authorities, which are in DER, every client needs a certificate from one of them.
  static TlsContext for_server(const std::string& cert_file, const std::string& key_file,
                               std::span<const std::string> client_authorities);
  // An empty ca_file trusts the system's authorities; an empty cert_file presents no certificate.
  static TlsContext for_client(bool verify, const std::string& ca_file, const std::string& cert_file,
                               const std::string& key_file);

  ssl_ctx_st* get() const { return context_.get(); }

 private:
  explicit TlsContext(bool is_server);
  void use_certificate(const std::string& cert_file, const std::string& key_file);

  std::shared_ptr<ssl_ctx_st> context_;
};

// What one worker needs to connect to one TLS server. It must outlive the streams made from it.
struct TlsPeer {
  TlsContext context;
  std::string name;  // as it was written: a final dot or brackets are dropped for the handshake
  // Each stream resumes a copy, because OpenSSL invalidates a session whose connection ends without a
  // close_notify alert.
  std::shared_ptr<ssl_session_st> resumable_session;
};

// The protocols that a client offers in the handshake.
enum class Alpn : std::uint8_t { http1, http2, either, none };

// The Transport that speaks TLS over a socket, as either end. Reading and writing also drive the handshake.
// OpenSSL holds its address, so it must not be moved.
class TlsStream final : public Transport {
 public:
  TlsStream(std::unique_ptr<Transport> socket, const TlsContext& server);
  TlsStream(std::unique_ptr<Transport> socket, TlsPeer& peer, Alpn offer);
  ~TlsStream() override;

  IoStatus handshake();
  bool chose_http2() const;
  // For a server whose first read has failed. It is null if the client only went away.
  const HandshakeRefusal* refusal() const;
  // The stream may then only be destroyed.
  std::unique_ptr<Transport> release_socket() { return std::move(socket_); }

  void set_task(Task* task) override { socket_->set_task(task); }
  bool may_read_or_wait() override;
  Io read(std::span<char> into) override;
  Io write(std::string_view first, std::string_view second) override;
  bool shutdown_write() override;
  void reset_on_close() override { socket_->reset_on_close(); }
  bool peer_closed() const override { return socket_->peer_closed(); }
  bool has_news() const override { return socket_->has_news(); }
  void watch_peer(Duration quiet_for) override { socket_->watch_peer(quiet_for); }
  bool has_lost_peer(Duration quiet_for) const override { return socket_->has_lost_peer(quiet_for); }
  Failure failure() const override { return failure_; }

  // Passes OpenSSL's reads and writes to the socket.
  struct Bridge;

 private:
  TlsStream(std::unique_ptr<Transport> socket, ssl_ctx_st* context);
  // Turns the result of a failed OpenSSL call into a status, and records the cause for failure().
  IoStatus note_error(int result);

  std::unique_ptr<Transport> socket_;
  ssl_st* ssl_;
  Failure failure_{.fault = Fault::reset};
  std::unique_ptr<HandshakeRefusal> refusal_;  // a server's, until the first bytes are read
  IoStatus socket_status_ = IoStatus::ok;
  // An end or a failure that follows some bytes waits here, to be reported by the next read.
  IoStatus read_status_ = IoStatus::ok;
};

}  // namespace retry_proxy
