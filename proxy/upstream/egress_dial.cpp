#include "proxy/upstream/egress_dial.hpp"

#include "proxy/upstream/egress.hpp"

namespace retry_proxy {
namespace {

// This holds for all the heads of a reply together, so that interim ones cannot go on for ever.
constexpr std::size_t largest_connect_reply = 16 << 10;

std::string connect_request(const config::Address& upstream, const config::EgressProxy& proxy) {
  const std::string authority = to_string(upstream);
  std::string head =
      "CONNECT " + authority + " HTTP/1.1\r\nHost: " + authority + "\r\nUser-Agent: retry-proxy\r\n";
  if (!proxy.authorization.empty()) head += "Proxy-Authorization: " + proxy.authorization + "\r\n";
  return head + "\r\n";
}

}  // namespace

EgressDial::EgressDial(const Network& network, Task& task, const SocketAddress& address, const Way& way)
    : way_(way), to_proxy_(network.dial(task, address, nullptr, Alpn::http1)) {}

IoStatus EgressDial::poll() {
  IoStatus status = state_ == State::connecting ? connect() : IoStatus::ok;
  if (state_ == State::asking) status = send_request();
  if (state_ == State::asking && status == IoStatus::ok) status = read_reply();
  return status == IoStatus::ok && way_.tls != nullptr ? poll_handshake() : status;
}

IoStatus EgressDial::connect() {
  const IoStatus status = to_proxy_->poll();
  if (status != IoStatus::ok) return status == IoStatus::blocked ? status : fail(to_proxy_->failure);
  transport = std::move(to_proxy_->transport);
  state_ = way_.is_forwarded ? State::open : State::asking;
  if (state_ == State::asking) unsent_ = connect_request(way_.upstream, way_.proxy);
  return status;
}

IoStatus EgressDial::send_request() {
  if (unsent_.empty()) return IoStatus::ok;
  const Io io = transport->write(unsent_, {});
  unsent_.erase(0, io.bytes);
  // After a failed write there may still be a refusal to read.
  return io.status == IoStatus::blocked ? io.status : IoStatus::ok;
}

IoStatus EgressDial::read_reply() {
  while (true) {
    // As with HEAD, the reply's head is all there is to read, whatever length it states.
    if (!parser_) parser_.emplace(reply_ = {}, largest_connect_reply + 1, true);
    const http1::Parser::Status status = parser_->read_head(input_);
    if (reply_.status >= 300 || reply_.status == 101) {
      failure = egress_refusal(way_.proxy, reply_.status);
      return IoStatus::failed;
    }
    if (status == http1::Parser::Status::refused) return fail({Fault::malformed});
    if (status == http1::Parser::Status::done) {
      if (reply_.status >= 200) return enter_tunnel();
      parser_.reset();
      continue;
    }
    const std::size_t room = largest_connect_reply - bytes_read_;
    if (room == 0) return fail({Fault::headers_too_large});
    const Io io = transport->read(input_.prepare(room).first(room));
    input_.commit(io.bytes);
    bytes_read_ += io.bytes;
    if (io.status == IoStatus::ok) continue;
    if (io.status != IoStatus::blocked)
      return fail({io.status == IoStatus::failed ? Fault::reset : Fault::closed_early});
    input_.shrink();
    return io.status;
  }
}

IoStatus EgressDial::enter_tunnel() {
  early_bytes_ = input_.take();
  input_.shrink();
  // Only a server of plain HTTP/2 speaks first. Other bytes are the proxy's, and must not pass for a
  // response.
  if (!early_bytes_.empty() && (way_.tls != nullptr || way_.offer != Alpn::http2))
    return fail({Fault::malformed, "bytes follow the answer to CONNECT"});
  if (way_.tls != nullptr)
    transport = std::make_unique<TlsStream>(std::move(transport), *way_.tls, way_.offer);
  state_ = State::open;
  return IoStatus::ok;
}

IoStatus EgressDial::fail(const Failure& cause) {
  failure = egress_failure(way_.proxy, cause);
  return IoStatus::failed;
}

}  // namespace retry_proxy
