#include "proxy/cli/local_call.hpp"

namespace retry_proxy::cli {

LocalCall::LocalCall(const config::Address& address, RequestHead request)
    : request_(std::move(request)),
      balancer_({std::make_shared<Pool>(loop_, network_, descriptors_, std::make_shared<Upstream>(),
                                        PoolSettings{.address = address})}) {
  request_.authority = "localhost";
}

std::optional<int> LocalCall::await_status(Duration patience) {
  if (!await(patience, [this] { return poll_head(); })) return std::nullopt;
  return stream_->response().status;
}

std::optional<std::string> LocalCall::await_body(Duration patience) {
  std::string body;
  if (!await(patience, [&] { return poll_body(body); })) return std::nullopt;
  return body;
}

IoStatus LocalCall::poll_head() {
  if (!stream_) {
    const IoStatus status = lease_.poll();
    if (status == IoStatus::blocked) return status;
    if (status != IoStatus::ok) return fail(lease_.failure());
    stream_ = lease_.open(request_);
  }
  stream_->flush();
  const HeadStatus head = stream_->read_head();
  if (head == HeadStatus::pending) return IoStatus::blocked;
  return head == HeadStatus::failed ? fail(stream_->failure()) : IoStatus::ok;
}

IoStatus LocalCall::poll_body(std::string& body) {
  stream_->flush();
  Piece piece;
  while ((piece = stream_->read_body(nullptr)).kind == Piece::data) body += piece.bytes;
  if (piece.kind == Piece::pending) return IoStatus::blocked;
  return piece.kind == Piece::end ? IoStatus::ok : fail(stream_->failure());
}

IoStatus LocalCall::fail(const Failure& failure) {
  failure_ = failure.text();
  return IoStatus::failed;
}

bool LocalCall::await(Duration patience, const std::function<IoStatus()>& poll) {
  const TimePoint deadline = loop_.exact_now() + patience;
  IoStatus status = IoStatus::blocked;
  step_ = [&] {
    if (status == IoStatus::blocked) status = poll();
    if (status != IoStatus::blocked || task_.reached_or_wake_at(deadline)) loop_.stop();
  };
  task_.wake();
  loop_.run();
  step_ = nullptr;
  if (status == IoStatus::blocked) failure_ = "no answer within " + format_duration(patience);
  return status == IoStatus::ok;
}

}  // namespace retry_proxy::cli
