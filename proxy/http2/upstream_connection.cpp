#include "proxy/http2/upstream_connection.hpp"

#include <utility>

#include "proxy/http2/channel.hpp"

namespace retry_proxy::http2 {
namespace {

// Flow control does not cover heads, so an upstream could otherwise fill the memory with interim ones.
constexpr std::size_t most_queued_interim_heads = 8;

}  // namespace

// One request on the connection, and its response.
class UpstreamConnection::Call final : public ChannelStream<UpstreamStream> {
 public:
  Call(std::shared_ptr<UpstreamConnection> connection, Task& task, const RequestHead& request)
      : ChannelStream(*connection),
        connection_(std::move(connection)),
        frames_heard_before_(connection_->frames_heard_),
        reused_(std::exchange(connection_->used_, true)),
        is_head_request_(request.method == "HEAD") {
    task_ = &task;
    HeaderList list({{":method", request.method},
                     {":scheme", request.secure ? "https" : "http"},
                     {":authority", request.authority},
                     {":path", request.target}},
                    request.fields, request.content_length);
    if (request.is_grpc()) list.add("te", "trailers");
    const std::int32_t id = nghttp2_submit_request(session_.handle(), nullptr, list.data(), list.size(),
                                                   begin_output(request.has_body), nullptr);
    if (id < 0) {
      on_close(NGHTTP2_REFUSED_STREAM);
    } else {
      open(id, incoming_);
    }
  }

  ~Call() override {
    leave(NGHTTP2_CANCEL);
    connection_->on_call_end(!closed_ && head_sent_ && connection_->frames_heard_ == frames_heard_before_);
  }

  HeadStatus read_head() override {
    if (has_bad_status_) return HeadStatus::failed;
    if (fields_too_large_ && (closed_ || !heads_.empty())) return HeadStatus::failed;
    if (heads_.empty()) return closed_ ? HeadStatus::failed : HeadStatus::pending;
    response_ = std::move(heads_.front());
    heads_.erase(heads_.begin());
    return response_.status < 200 ? HeadStatus::interim : HeadStatus::final;
  }

  ResponseHead& response() override { return response_; }

  Failure failure() const override {
    if (fields_too_large_) return {Fault::headers_too_large};
    if (has_bad_status_) return {Fault::malformed, "the status is under 100"};
    if (close_error_ == NGHTTP2_REFUSED_STREAM && !heard_anything_) {
      return {.fault = Fault::stream_refused, .sent = false, .stale = true};
    }
    if (close_error_) {
      const Fault fault = close_error_ == NGHTTP2_PROTOCOL_ERROR ? Fault::malformed : Fault::reset;
      return {fault, std::string("HTTP/2 ") + nghttp2_http2_strerror(*close_error_)};
    }
    Failure failure = connection_->failure_;
    failure.sent = head_sent_;
    failure.stale = reused_ && !heard_anything_;
    return failure;
  }

 private:
  void on_pseudo_field(std::string_view name, std::string_view value) override {
    heard_anything_ = true;
    if (name == ":status") incoming_.status = parse_number<int>(value).value_or(0);
  }

  bool on_head_end() override {
    has_bad_status_ = has_bad_status_ || (incoming_.status < 100 && !fields_too_large_);
    const bool is_final = incoming_.status >= 200;
    if (is_head_request_ || is_bodiless(incoming_.status)) incoming_.has_body = false;
    if (incoming_.status == 204) incoming_.content_length.reset();
    if (is_final || heads_.size() < most_queued_interim_heads) heads_.push_back(std::move(incoming_));
    incoming_ = {};
    return is_final;
  }

  std::shared_ptr<UpstreamConnection> connection_;
  ResponseHead incoming_;
  std::vector<ResponseHead> heads_;
  ResponseHead response_;
  std::uint64_t frames_heard_before_;
  bool reused_;
  bool is_head_request_;
  bool heard_anything_ = false;
  bool has_bad_status_ = false;
};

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
  return std::make_unique<Call>(shared_from_this(), task, request);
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
