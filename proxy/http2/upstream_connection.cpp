#include "proxy/http2/upstream_connection.hpp"

#include <utility>

#include "proxy/http2/upstream_call.hpp"

namespace retry_proxy::http2 {

UpstreamConnection::UpstreamConnection(Loop& loop, std::unique_ptr<Wire> wire, std::size_t header_limit,
                                       Duration idle_timeout, std::function<void()> on_change)
    : Session(loop, Role::client, std::move(wire), header_limit),
      idle_timeout_(idle_timeout),
      on_change_(std::move(on_change)) {}

bool UpstreamConnection::has_room() const {
  const std::uint32_t limit =
      nghttp2_session_get_remote_settings(handle(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return ready_ && !in_doubt_ && !is_spent() && channels_.size() < std::min(limit, max_concurrent_streams);
}

bool UpstreamConnection::is_spent() const {
  return has_ended() || nghttp2_session_check_request_allowed(handle()) == 0;
}

std::unique_ptr<UpstreamStream> UpstreamConnection::open(Task& task, const RequestHead& request) {
  return std::make_unique<UpstreamCall>(shared_from_this(), task, request);
}

void UpstreamConnection::run() {
  if (has_ended()) return;
  const bool idled_out = used_ && channels_.empty() && reached_or_wake_at(idle_since_ + idle_timeout_);
  if (idled_out) nghttp2_session_terminate_session(handle(), NGHTTP2_NO_ERROR);
  // The GOAWAY gets one try. An upstream that has stopped reading would otherwise keep the socket for ever.
  if (transfer() && !idled_out) return;
  failure_ = cause_of_end();
  wire_.reset();
  on_change_();
}

void UpstreamConnection::on_frame(const nghttp2_frame& frame) {
  ++frames_heard_;
  if (frame.hd.type == NGHTTP2_SETTINGS) ready_ = true;
  const bool changes_room = frame.hd.type == NGHTTP2_SETTINGS || frame.hd.type == NGHTTP2_GOAWAY;
  if (std::exchange(in_doubt_, false) || changes_room) on_change_();
}

void UpstreamConnection::on_call_end(bool cancelled_in_silence) {
  // The peer may have vanished without closing, and then every retry on this connection would time out too.
  // So it gets no more requests until it answers. An empty SETTINGS frame asks for that answer, because gRPC
  // servers close a connection that sends too many PINGs.
  if (cancelled_in_silence && !std::exchange(in_doubt_, true)) {
    nghttp2_submit_settings(handle(), NGHTTP2_FLAG_NONE, nullptr, 0);
  }
  idle_since_ = now();
  if (channels_.empty() && reached_or_wake_at(idle_since_ + idle_timeout_)) wake_later();
  on_change_();
}

}  // namespace retry_proxy::http2
