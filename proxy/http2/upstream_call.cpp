#include "proxy/http2/upstream_call.hpp"

#include <utility>

namespace retry_proxy::http2 {
namespace {

// Flow control does not cover heads, so an upstream could otherwise fill the memory with interim ones.
constexpr std::size_t most_queued_interim_heads = 8;

}  // namespace

UpstreamCall::UpstreamCall(std::shared_ptr<UpstreamConnection> connection, Task& task,
                           const RequestHead& request)
    : ChannelStream(*connection),
      connection_(std::move(connection)),
      frames_heard_before_(connection_->frames_heard_),
      reused_(connection_->streams_opened_ > 0),
      is_head_request_(request.method == "HEAD"),
      is_grpc_(request.is_grpc()) {
  task_ = &task;
  HeaderList list({{":method", request.method},
                   {":scheme", request.secure ? "https" : "http"},
                   {":authority", request.authority},
                   {":path", request.target}},
                  request.fields, request.content_length);
  if (is_grpc_) list.add("te", "trailers");
  const std::int32_t id = nghttp2_submit_request(session_.handle(), nullptr, list.data(), list.size(),
                                                 begin_output(request.has_body), nullptr);
  if (id < 0) {
    on_close(NGHTTP2_REFUSED_STREAM);
  } else {
    open(id, incoming_);
  }
}

UpstreamCall::~UpstreamCall() {
  leave(NGHTTP2_CANCEL);
  connection_->on_call_end(!closed_ && head_sent_ && connection_->frames_heard_ == frames_heard_before_);
}

HeadStatus UpstreamCall::read_head() {
  if (has_bad_status_) return HeadStatus::failed;
  if (!has_head_ && interim_heads_.empty()) return closed_ ? HeadStatus::failed : HeadStatus::pending;
  if (fields_too_large_) return HeadStatus::failed;
  gave_final_head_ = interim_heads_.empty();
  if (gave_final_head_) return HeadStatus::final;
  interim_ = std::move(interim_heads_.front());
  interim_heads_.erase(interim_heads_.begin());
  return HeadStatus::interim;
}

void UpstreamCall::write_body(std::string_view bytes) {
  if (!has_head_) connection_->liveness_.on_upload(session_.now(), uploaded_ += bytes.size());
  write(bytes);
}

Failure UpstreamCall::failure() const {
  if (fields_too_large_) return {Fault::headers_too_large};
  if (has_bad_status_) return {Fault::malformed, "the status is under 100"};
  // gRPC cannot do without HTTP/2.
  const bool needs_http1 = !is_grpc_ && !heard_anything_ &&
                           (close_error_ == NGHTTP2_HTTP_1_1_REQUIRED || connection_->needs_http1_);
  const bool was_refused =
      close_error_ == NGHTTP2_REFUSED_STREAM || (close_error_ == NGHTTP2_HTTP_1_1_REQUIRED && !is_grpc_);
  if (was_refused && !heard_anything_) {
    return {.fault = Fault::stream_refused,
            .sent = false,
            .stale = true,
            .was_retired = connection_->retired_before(id_),
            .needs_http1 = needs_http1};
  }
  if (close_error_) {
    const Fault fault = close_error_ == NGHTTP2_PROTOCOL_ERROR ? Fault::malformed : Fault::reset;
    return {.fault = fault,
            .detail = std::string("HTTP/2 ") + nghttp2_http2_strerror(*close_error_),
            .reset_code = close_error_};
  }
  Failure failure = connection_->failure_;
  failure.sent = head_sent_;
  failure.needs_http1 = needs_http1;
  failure.stale = needs_http1 || (reused_ && !heard_anything_);
  return failure;
}

void UpstreamCall::on_pseudo_field(std::string_view name, std::string_view value) {
  heard_anything_ = true;
  if (name != ":status") return;
  incoming_.status = parse_number<int>(value).value_or(0);
  incoming_.fields.reserve(16, 512);
}

bool UpstreamCall::on_head_end() {
  has_bad_status_ = has_bad_status_ || (incoming_.status < 100 && !fields_too_large_);
  const bool is_final = incoming_.status >= 200;
  if (is_head_request_ || is_bodiless(incoming_.status)) incoming_.has_body = false;
  if (incoming_.status == 204) incoming_.content_length.reset();
  if (is_final) return true;
  if (interim_heads_.size() < most_queued_interim_heads) interim_heads_.push_back(std::move(incoming_));
  incoming_ = {};
  return false;
}

}  // namespace retry_proxy::http2
