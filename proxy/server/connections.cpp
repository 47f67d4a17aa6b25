#include "proxy/server/connections.hpp"

#include <system_error>
#include <utility>

#include "proxy/http1/client_connection.hpp"
#include "proxy/http2/client_connection.hpp"
#include "proxy/net/linger.hpp"
#include "proxy/telemetry/handshakes.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t most_site_connections = 256;

}  // namespace

// A new connection, until the TLS handshake is over and its first bytes show which HTTP it speaks.
class Connections::Greeting final : public Task {
 public:
  Greeting(Connections& owner, std::unique_ptr<Socket> socket, std::string ip, const TlsContext* tls)
      : Task(owner.loop_), owner_(owner), client_{std::move(ip), tls != nullptr}, began_(now()) {
    if (tls != nullptr) {
      auto stream = std::make_unique<TlsStream>(std::move(socket), *tls);
      tls_ = stream.get();
      wire_ = std::make_unique<Wire>(std::move(stream));
    } else {
      wire_ = std::make_unique<Wire>(std::move(socket));
    }
    wire_->transport().set_task(this);
  }

  void run() override {
    if (linger_) return linger();
    // Reading from a TLS stream also drives its handshake.
    IoStatus status = IoStatus::ok;
    while (is_undecided() && status == IoStatus::ok) status = wire_->fill();
    if (is_undecided()) {
      if (tls_ != nullptr && tls_->refusal() != nullptr) return refuse();
      if (status != IoStatus::blocked || timed_out_or_set_alarm()) owner_.remove(*this);
      return;
    }
    if (speaks_http2()) {
      owner_.add(http2::make_client_connection(loop(), owner_, std::move(wire_), std::move(client_)));
    } else {
      owner_.add(
          std::make_unique<http1::ClientConnection>(loop(), owner_, std::move(wire_), std::move(client_)));
    }
    owner_.connections_.erase(this);
  }

 private:
  bool is_undecided() const {
    const std::string_view start = wire_->input().view();
    return start.size() < http2::client_preface.size() && http2::client_preface.starts_with(start);
  }

  // No HTTP/1.1 request starts as the preface does, so a fault in the rest of it is HTTP/2's to report.
  bool speaks_http2() const {
    if (tls_ != nullptr && tls_->chose_http2()) return true;
    return wire_->input().view().starts_with(
        http2::client_preface.substr(0, http2::client_preface.find('\r')));
  }

  // Under TLS 1.3 the client is already sending its request, so a plain close would be a reset, which can
  // destroy the alert that tells it why.
  void refuse() {
    note_refused_handshake(*tls_->refusal(), client_.ip, now());
    wire_ = std::make_unique<Wire>(std::exchange(tls_, nullptr)->release_socket());
    linger_.emplace(*wire_, now());
    linger();
  }

  void linger() {
    if (linger_->poll(*this, owner_.draining_) || timed_out_or_set_alarm()) owner_.remove(*this);
  }

  bool timed_out_or_set_alarm() {
    const ClientLimits limits = owner_.service_.limits();
    const TimePoint leave_at = owner_.draining_ ? began_ + drain_grace : send_away_deadline(owner_, began_);
    return reached_or_wake_at(expiry(began_, limits.header_timeout)) ||
           reached_or_wake_at(expiry(began_, limits.idle)) ||
           (reached_or_wake_at(leave_at) && !wire_->transport().has_news());
  }

  Connections& owner_;
  std::unique_ptr<Wire> wire_;
  TlsStream* tls_ = nullptr;  // the wire's transport
  std::optional<Linger> linger_;
  ClientInfo client_;
  TimePoint began_;
};

void Connections::adopt(Descriptor socket, std::string ip, const TlsContext* tls) {
  try {
    add(std::make_unique<Greeting>(*this, std::make_unique<Socket>(loop_, std::move(socket)), std::move(ip),
                                   tls));
  } catch (const std::system_error&) {
    --count_;  // the kernel will watch no more sockets, so this client is closed
  }
}

void Connections::add(std::unique_ptr<Task> connection) {
  Task* const task = connection.get();
  connections_.emplace(task, std::move(connection));
  task->wake();
}

void Connections::remove(Task& connection) {
  connections_.erase(&connection);
  --count_;
}

void Connections::drain() {
  draining_ = true;
  for (const auto& entry : connections_) entry.second->wake();
}

void Connections::send_clients_away() {
  sending_away_since_ = loop_.now();
  for (const auto& entry : connections_) entry.second->wake();
}

Descriptor listen_on(const config::Address& address, Access access) {
  return address.unix_path.empty() ? listen_on_tcp(address.host, address.port)
                                   : listen_on_unix(address.unix_path, access);
}

Site::Site(EventLoop& loop, Service& service, const config::Address& address, Access access)
    : connections_(loop, service, count_),
      listener_(
          loop, listen_on(address, access), [this] { return count_ < most_site_connections; },
          [this](Descriptor socket, std::string ip) {
            ++count_;
            connections_.adopt(std::move(socket), std::move(ip), nullptr);
          }) {}

}  // namespace retry_proxy
