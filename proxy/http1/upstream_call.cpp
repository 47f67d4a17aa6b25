#include "proxy/http1/upstream_call.hpp"

#include <utility>

namespace retry_proxy::http1 {
namespace {

// Body bytes that are read with the head must be copied. A small read leaves more of them to be spliced.
constexpr std::size_t head_read_size = 16 << 10;

// Many servers answer these with 411 unless a length is stated, even if there is no body.
bool is_meant_to_have_body(std::string_view method) {
  return method == "POST" || method == "PUT" || method == "PATCH" || method == "QUERY";
}

}  // namespace

UpstreamCall::UpstreamCall(Wire& wire, const RequestHead& request, std::size_t header_limit, bool reused)
    : wire_(wire),
      writer_(wire),
      header_limit_(header_limit),
      sent_before_(wire.bytes_sent()),
      reused_(reused),
      is_head_request_(request.method == "HEAD"),
      asks_upgrade_(!request.upgrade.empty()) {
  wire_.write(request.method, " ", request.target, " HTTP/1.1\r\nHost: ", request.authority, "\r\n");
  if (!request.has_body && !request.content_length && is_meant_to_have_body(request.method))
    wire_.write("Content-Length: 0\r\n");
  writer_.end_head(request, true);
}

void UpstreamCall::finish(const Fields& trailers) {
  writer_.finish(trailers);
  if (std::exchange(tunnel_follows_body_, false)) writer_.begin_tunnel();
}

HeadStatus UpstreamCall::read_head() {
  while (true) {
    if (!wire_.input().empty()) {
      heard_anything_ = true;
      if (!parser_) parser_.emplace(response_ = {}, header_limit_, is_head_request_);
      const Parser::Status status = parser_->read_head(wire_.input());
      if (status == Parser::Status::done) return accept_head();
      if (status == Parser::Status::refused) {
        const Refusal& refusal = parser_->refusal();
        return refusal.status == 431 ? fail(Fault::headers_too_large, "")
                                     : fail(Fault::malformed, refusal.detail);
      }
    }
    // A failed write is not yet a failed call: the upstream may have answered before it stopped reading.
    const IoStatus status = wire_.fill(head_read_size);
    if (status != IoStatus::ok) return status == IoStatus::blocked ? HeadStatus::pending : HeadStatus::failed;
  }
}

HeadStatus UpstreamCall::accept_head() {
  if (response_.status == 101) {
    if (!asks_upgrade_) return fail(Fault::malformed, "an upgrade nobody asked for");
    parser_->begin_tunnel();
    tunnel_follows_body_ = !writer_.finished();
    if (!tunnel_follows_body_) writer_.begin_tunnel();
  }
  if (response_.status < 200 || response_.status == 204) response_.content_length.reset();
  has_final_head_ = response_.status >= 200 || response_.status == 101;
  if (has_final_head_) return HeadStatus::final;
  had_doubtful_head_ = had_doubtful_head_ || parser_->hop().is_in_doubt;
  parser_.reset();
  return HeadStatus::interim;
}

HeadStatus UpstreamCall::fail(Fault fault, std::string_view detail) {
  return fail({fault, std::string(detail)});
}

HeadStatus UpstreamCall::fail(Failure failure) {
  protocol_failure_ = std::move(failure);
  return HeadStatus::failed;
}

Failure UpstreamCall::failure() const {
  if (protocol_failure_.fault != Fault::none) return protocol_failure_;
  if (wire_.read_status() == IoStatus::ok) return {Fault::malformed, "a chunk is malformed"};
  Failure failure =
      wire_.read_status() == IoStatus::failed ? wire_.transport().failure() : Failure{Fault::closed_early};
  failure.sent = wire_.bytes_sent() > sent_before_;
  failure.stale = reused_ && !heard_anything_;
  return failure;
}

// A tunnel never passes, because its input ends only when the wire closes.
bool UpstreamCall::leaves_wire_reusable() const {
  return has_final_head_ && parser_->body_done() && parser_->hop().keep_alive &&
         !parser_->hop().is_in_doubt && !had_doubtful_head_ && writer_.finished() && backlog().empty() &&
         !wire_.write_failed() && wire_.input().empty() && wire_.read_status() == IoStatus::ok;
}

}  // namespace retry_proxy::http1
