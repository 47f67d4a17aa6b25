#include "proxy/http2/upstream_connection.hpp"

#include <utility>

#include "proxy/http2/upstream_call.hpp"

namespace retry_proxy::http2 {

UpstreamConnection::UpstreamConnection(Loop& loop, std::unique_ptr<Wire> wire, Settings settings,
                                       std::function<void()> on_change)
    : Session(loop, Role::client, std::move(wire), settings.header_limit),
      settings_(std::move(settings)),
      on_change_(std::move(on_change)) {}

UpstreamConnection::~UpstreamConnection() {
  if (streams_opened_ >= most_streams_ && !heard_goaway_) settings_.habits->forget_retirements();
}

bool UpstreamConnection::has_room() const {
  const std::uint32_t limit =
      nghttp2_session_get_remote_settings(handle(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return ready_ && now() < liveness_.doubt_at() && !is_spent() &&
         channels_.size() < std::min(limit, max_concurrent_streams);
}

bool UpstreamConnection::is_spent() const {
  return has_ended() || streams_opened_ >= most_streams_ ||
         nghttp2_session_check_request_allowed(handle()) == 0;
}

std::unique_ptr<UpstreamStream> UpstreamConnection::open(Task& task, const RequestHead& request) {
  liveness_.on_request(now(), channels_.empty());
  auto call = std::make_unique<UpstreamCall>(shared_from_this(), task, request);
  if (++streams_opened_ == most_streams_) on_change_();
  return call;
}

void UpstreamConnection::run() {
  if (has_ended()) return;
  const bool idled_out =
      streams_opened_ > 0 && channels_.empty() && reached_or_wake_at(idle_since_ + settings_.idle_timeout);
  if (idled_out) nghttp2_session_terminate_session(handle(), NGHTTP2_NO_ERROR);
  const std::uint64_t sent_when_full = wire_->backlog().empty() ? UINT64_MAX : wire_->bytes_sent();
  // The GOAWAY gets one try. An upstream that has stopped reading would otherwise keep the socket for ever.
  if (!transfer() || idled_out) return end(cause_of_end());
  if (wire_->bytes_sent() > sent_when_full) liveness_.on_backlog_moved(now());
  if (!channels_.empty() && reached_or_wake_at(liveness_.probe_at())) probe();
  if (liveness_.is_awaiting_answer() && is_dead_or_set_alarm()) {
    end_channels();
    wire_->transport().reset_on_close();
    end(silent_peer());
  }
}

// After a stall of this process, the answer may be waiting unread.
bool UpstreamConnection::is_dead_or_set_alarm() {
  return reached_or_wake_at(liveness_.dead_at()) && !wire_->transport().has_news();
}

void UpstreamConnection::end(Failure failure) {
  failure_ = std::move(failure);
  wire_.reset();
  on_change_();
}

// An empty SETTINGS frame must be answered as a PING must, and gRPC servers close a connection that sends
// too many PINGs.
void UpstreamConnection::probe() {
  nghttp2_submit_settings(handle(), NGHTTP2_FLAG_NONE, nullptr, 0);
  liveness_.on_probe(now());
  wake_later();
}

void UpstreamConnection::on_frame(const nghttp2_frame& frame) {
  ++frames_heard_;
  const bool was_in_doubt = now() >= liveness_.doubt_at();
  liveness_.on_frame(now());
  if (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_SETTINGS) liveness_.on_answer();
  if (frame.hd.type == NGHTTP2_SETTINGS) {
    ready_ = true;
    settings_.habits->note_limit(
        nghttp2_session_get_remote_settings(handle(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
  }
  if (frame.hd.type == NGHTTP2_GOAWAY) on_goaway(frame.goaway);
  if (was_in_doubt || frame.hd.type == NGHTTP2_SETTINGS || frame.hd.type == NGHTTP2_GOAWAY) on_change_();
}

void UpstreamConnection::on_goaway(const nghttp2_goaway& goaway) {
  needs_http1_ = goaway.error_code == NGHTTP2_HTTP_1_1_REQUIRED;
  last_admitted_ = goaway.error_code == NGHTTP2_NO_ERROR ? goaway.last_stream_id : 0;
  const std::uint32_t admitted = (static_cast<std::uint32_t>(last_admitted_) + 1) / 2;
  if (!std::exchange(heard_goaway_, true) && admitted > 0 && admitted < streams_opened_)
    settings_.habits->note_retirement(admitted);
}

void UpstreamConnection::on_call_end(bool cancelled_in_silence) {
  // The peer may have vanished without closing, and then every retry on this connection would time out too.
  // So it gets no more requests until it answers.
  if (cancelled_in_silence) {
    if (!liveness_.is_awaiting_answer()) probe();
    liveness_.doubt(now());
  }
  idle_since_ = now();
  if (channels_.empty() && reached_or_wake_at(idle_since_ + settings_.idle_timeout)) wake_later();
  on_change_();
}

}  // namespace retry_proxy::http2
