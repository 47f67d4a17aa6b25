#include "proxy/exchange/relay.hpp"

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

// An upstream that has finished its answer may have stopped reading for good.
constexpr Duration patience_with_late_upload{1'000};

}  // namespace

Relay::Relay(Context& context, std::unique_ptr<Answer> answer, Timeout idle)
    : context_(context),
      answer_(std::move(answer)),
      idle_(idle),
      download_(answer_->head().has_body || answer_->head().status == 101, context.task.now()),
      status_(answer_->head().status) {
  if (context_.is_grpc_call()) {
    grpc_body_ = GrpcBody::of(context_.request, *answer_);
    grpc_status_ = grpc_status_in(answer_->head().fields);
    if (!grpc_status_ && (status_ != 200 || !answer_->head().has_body))
      grpc_status_ = grpc_status_of_http(status_);
  }
  context_.body.stop_recording();
  context_.client.send_head(answer_->head());
}

Relay::State Relay::poll() {
  using enum Pump::State;
  const Pump::State upload = answer_ ? answer_->continue_upload() : done;
  if (upload == done) context_.body.release();
  const Pump::State download = continue_download();
  TimePoint& last_progress = context_.last_progress;
  last_progress = std::max(last_progress, download_.last_progress());
  awaits_client_ = download == awaiting_sink;

  if (download == broken) return break_off(answer_->failure());
  if (download == done) {
    if (context_.is_grpc_call() && !grpc_status()) {
      grpc_status_ =
          grpc_status_in(grpc_body_ ? grpc_body_->trailers() : answer_->trailers()).value_or(grpc_unknown);
    }
    if ((upload != awaiting_source && upload != awaiting_sink) || status_ >= 300) return State::done;
    const Timeout patience = is_tunnel() ? idle_ : patience_with_late_upload;
    return context_.task.reached_or_wake_at(expiry(last_progress, patience)) ? State::done : State::running;
  }
  // The upstream would wait in vain for the rest. It must not take what it has for the whole.
  if (upload == broken && (is_tunnel() || context_.body.is_broken())) return State::client_stalled;
  if (!context_.task.reached_or_wake_at(expiry(last_progress, idle_))) return State::running;
  return awaits_client_ ? State::client_stalled : break_off({Fault::idle_timeout});
}

Pump::State Relay::continue_download() {
  if (!grpc_body_) return download_.run(context_.task, *answer_, context_.client);
  const std::uint64_t read_before = grpc_body_->bytes_read();
  const Pump::State state = download_.run(context_.task, *grpc_body_, context_.client);
  // The pump does not see the bytes of a message until it is whole.
  if (grpc_body_->bytes_read() > read_before) context_.last_progress = context_.task.now();
  return state;
}

std::optional<int> Relay::grpc_status() const {
  if (grpc_status_) return grpc_status_;
  // A gRPC-Web client may leave as soon as it has the trailers.
  return grpc_body_ ? grpc_body_->web_status() : std::nullopt;
}

bool Relay::end_with_status(const Problem& problem) {
  if (!grpc_body_ || !grpc_body_->end_with(problem)) return false;
  if (!grpc_status()) grpc_status_ = grpc_status_of(problem);
  answer_.reset();
  context_.task.wake_later();
  return true;
}

Relay::State Relay::break_off(Failure failure) {
  failure_ = std::move(failure);
  answer_.reset();
  return State::answer_broke;
}

void Relay::continue_with(std::unique_ptr<Answer> rest) { answer_ = std::move(rest); }

}  // namespace retry_proxy
