#include "proxy/http1/client_request.hpp"

#include <utility>

namespace retry_proxy::http1 {

ClientRequest::ClientRequest(Task& connection, ConnectionOwner& owner, Wire& wire, ClientInfo& client)
    : connection_(connection),
      owner_(owner),
      wire_(wire),
      client_(client),
      parser_(request_, owner.service().limits().header_size),
      writer_(wire) {
  request_.secure = client.secure;
}

Presence ClientRequest::watch_presence() {
  // Only a read that blocks makes the transport report a later close. Any bytes that come instead belong to
  // the next request, and are kept up to a limit.
  if (parser_.body_done() && !is_tunnel_) {
    while (wire_.input().size() < ByteQueue::block_size && wire_.fill() == IoStatus::ok) continue;
  }
  if (wire_.write_failed() || wire_.read_status() == IoStatus::failed) return Presence::gone;
  return wire_.read_status() == IoStatus::ok && !saw_close_ ? Presence::present : Presence::half_closed;
}

Presence ClientRequest::confirm_presence() {
  saw_close_ = saw_close_ || wire_.transport().peer_closed();
  return watch_presence();
}

Piece ClientRequest::read_body(Pipe* pipe) {
  if (parser_.hop().expects_continue && std::exchange(may_continue_, false)) {
    wire_.write("HTTP/1.1 100 Continue\r\n\r\n");
    wire_.flush();
  }
  const Piece piece = http1::read_body(parser_, wire_, pipe);
  if (piece.kind == Piece::end && !std::exchange(said_body_end_, true) && is_tunnel_ && request_.has_body)
    parser_.begin_tunnel();
  return piece;
}

void ClientRequest::write_status_line(const ResponseHead& head) {
  wire_.write("HTTP/1.1 ", std::to_string(head.status), " ", head.reason_phrase(), "\r\n");
}

void ClientRequest::send_interim(const ResponseHead& head) {
  if (is_http10()) return;
  write_status_line(head);
  wire_.write(head.fields.lines(), "\r\n");
}

void ClientRequest::send_head(const ResponseHead& head) {
  may_continue_ = false;
  is_tunnel_ = head.status == 101;
  const bool must_close_to_end = head.has_body && !head.content_length && is_http10();
  keep_alive_ = parser_.hop().keep_alive && parser_.body_done() && !must_close_to_end && !is_tunnel_ &&
                !refused_ && !owner_.draining() && owner_.sending_away_since() == never;
  write_status_line(head);
  if (!keep_alive_ && !is_tunnel_) wire_.write("Connection: close\r\n");
  if (keep_alive_ && is_http10()) wire_.write("Connection: keep-alive\r\n");
  // An HTTP/2 response can end at its head without stating a length. An HTTP/1.1 client would wait for a
  // body.
  if (!head.has_body && !head.content_length && !is_bodiless(head.status) && request_.method != "HEAD") {
    wire_.write("Content-Length: 0\r\n");
  }
  writer_.end_head(head, !is_http10());
  if (!is_tunnel_) return expect_close_if_last();
  writer_.begin_tunnel();
  // The tunnel's bytes come after the body, however early the 101 is.
  if (said_body_end_ || !request_.has_body) parser_.begin_tunnel();
}

void ClientRequest::finish(const Fields& trailers) {
  writer_.finish(trailers);
  expect_close_if_last();
}

void ClientRequest::expect_close_if_last() {
  if (writer_.finished() && client_has_finished()) wire_.transport().expect_close();
}

void ClientRequest::close() {
  closed_ = true;
  connection_.wake();
}

}  // namespace retry_proxy::http1
