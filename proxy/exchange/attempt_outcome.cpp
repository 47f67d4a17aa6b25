// An attempt from the response's head or its failure on: judging it, reporting it and handing it over.
#include "proxy/exchange/address_fields.hpp"
#include "proxy/exchange/attempt.hpp"
#include "proxy/exchange/chain.hpp"

namespace retry_proxy {
namespace {

// A gRPC client may wait for the response's head before it sends more, so the head cannot be held for long.
constexpr Duration grpc_patience{1'000};
constexpr Duration grpc_patience_while_streaming{100};
// A slow client is left holding a copy of the last piece.
constexpr std::size_t largest_piece = 64 << 10;

}  // namespace

void Attempt::poll_held_body() {
  const bool uploaded = response_.head.status != 101 && continue_upload() == Pump::State::done;
  HeldResponse::Terms terms{route().retry, route().timeouts.idle};
  if (context_.is_grpc && plan_.always_resendable) {
    terms.grpc_patience = uploaded ? grpc_patience : grpc_patience_while_streaming;
  }
  const HeldResponse::State held = response_.fill(context_.task, *stream_, terms);
  context_.last_progress = std::max(context_.last_progress, response_.last_heard);
  switch (held) {
    using enum HeldResponse::State;
    case wants_more: return;
    case enough: return judge_response(uploaded);
    case cut: return fail_while_holding(stream_->failure());
    case stalled: return fail_while_holding({Fault::idle_timeout});
    case ended_early: return fail_while_holding({Fault::closed_early, "the stream ended before any content"});
    case content_overdue: return fail_while_holding({Fault::content_timeout});
  }
}

void Attempt::fail_while_holding(Failure failure) {
  stream_failed_ = response_.is_watched();
  fail(std::move(failure));
}

void Attempt::judge_response(bool uploaded) {
  std::string text;
  const Evidence evidence = response_.evidence(route().retry, text);
  outcome_ = assess(route().retry, evidence, std::chrono::system_clock::now());
  stream_failed_ = evidence.stream_failed;
  response_.stop_watching();
  // One replica's sidecar has spent its retries on that replica alone.
  if (outcome_.later_retries != LaterRetries::unspent && !booking().is_empty() &&
      is_from_a_cut_off_proxy(response_.head))
    outcome_.later_retries = LaterRetries::unspent;
  // An error event may come long after the head, and an ejection counts from the failure.
  report_to_balancer(response_.head.status, stream_failed_ ? context_.task.now() : response_.head_arrived);
  turn_addresses(response_.head.fields);
  // HTTP/1.1 has room for trailers only after a body of unstated length.
  if (!response_.trailers.empty()) response_.head.content_length.reset();
  if (response_.ended && (uploaded || response_.head.status >= 300)) stream_.reset();
  // A tunnel may last for days, so no pause waits for one.
  if (!stream_ || response_.head.status == 101) flight_.reset();
  state_ = State::answered;
}

void Attempt::turn_addresses(Fields& fields) const {
  const RouteTable& table = *context_.surroundings.table;
  rewrite_addresses(fields, {context_.request, route(), destination_.upstream, endpoint(), table.router,
                             table.config->routes});
}

void Attempt::fail(Failure failure) {
  failure_ = std::move(failure);
  // Whatever the codec says, an upstream that began to answer has seen the request.
  if (state_ == State::paused && injection_) injection_->effect = Injected::failure;
  const bool may_be_sent = state_ == State::awaiting_head || injected() == Injected::failure;
  failure_.sent = state_ == State::holding || (may_be_sent && failure_.sent);
  stream_.reset();
  flight_.reset();
  response_ = {};
  outcome_ = assess(route().retry,
                    {.fault = failure_.fault, .sent = failure_.sent, .stream_failed = stream_failed_}, {});
  if (failure_.was_queued || failure_.was_retired) outcome_.label = "other";
  report_to_balancer(0, context_.task.now());
  lease_.reset();
  state_ = State::failed;
}

void Attempt::report_to_balancer(int status, TimePoint when) {
  Stint& stint = booking().stint();
  if (booking().is_empty() && stint.is_empty()) return;
  const Showing shown = showing(status);
  Sign sign{static_cast<std::uint16_t>(status)};
  if (status == 0) sign.fault = failure_.fault;
  if (status != 0 && shown == Showing::failed)
    sign.grpc_status = static_cast<std::uint8_t>(response_.grpc_status().value_or(0));
  booking().report(shown, shown == Showing::abandoned ? context_.task.now() : when, sign);
  if (shown == Showing::nothing) return stint.withdraw();
  if (shown == Showing::abandoned && status == 0) return stint.cancel();
  // Neither a client's own deadline nor a connection that was on its way out is the endpoint's fault.
  const bool is_excused = status == 0 && (failure_.stale || when >= plan_.run.leg().deadlines.client);
  const bool is_failure = (shown == Showing::failed || shown == Showing::unreachable) && !is_excused;
  stint.end(outcome_.label, is_failure, status != 0 || is_timeout(failure_.fault), when, sign);
}

Showing Attempt::showing(int status) const {
  if (plan_.run.leg().blames_deadline_for(outcome_, status)) return Showing::abandoned;
  // The delay took some of the time that the endpoint should have had.
  if (injected() == Injected::delay && failure_.fault == Fault::attempt_timeout) return Showing::abandoned;
  // An error event has no status to say whose fault it is. One that retry_unless names is like a 400.
  if (status != 0 && stream_failed_ && outcome_.ruled_out) return Showing::declined;
  const int grpc_status = status != 0 ? response_.grpc_status().value_or(0) : 0;
  return status == 0 && is_blameless() ? Showing::nothing : showing_of(outcome_, status, grpc_status);
}

bool Attempt::is_blameless() const {
  return awaited_client_ || failure_.was_queued || failure_.was_retired ||
         failure_.fault == Fault::out_of_resources;
}

Piece Attempt::read_body(Pipe* pipe) {
  if (held_bytes_given_ < response_.bytes.size()) {
    const std::string_view piece = std::string_view(response_.bytes).substr(held_bytes_given_, largest_piece);
    held_bytes_given_ += piece.size();
    return {Piece::data, piece};
  }
  if (response_.ended) return {Piece::end};
  if (!response_.bytes.empty()) std::string().swap(response_.bytes);
  return stream_->read_body(pipe);
}

AttemptEnd Attempt::end() const {
  return {.number = plan_.number,
          .outcome = outcome_,
          .status = has_response() ? response_.head.status : 0,
          .is_blameless = is_blameless(),
          .client_stalled = client_stalled(),
          .grpc_status = has_response() && outcome_.failed ? response_.grpc_status().value_or(0) : 0,
          .injected = injected()};
}

Elapsed Attempt::time_queued() const {
  if (queued_until_ <= began_) return {};
  return queued_until_ - began_ - injected_delay();
}

AttemptFacts Attempt::facts() const {
  return {.upstream = endpoint().url,
          .address = address_,
          .took = context_.task.now() - began_,
          .status = has_response() ? response_.head.status : 0,
          .grpc_status = has_response() ? response_.grpc_status().value_or(0) : 0,
          .fault = failure_.fault,
          .stream_failed = stream_failed_,
          .had_choice = had_choice_,
          .injected = injection_ != nullptr};
}

}  // namespace retry_proxy
