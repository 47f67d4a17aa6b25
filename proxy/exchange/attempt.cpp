#include "proxy/exchange/attempt.hpp"

#include "policies/credentials.hpp"
#include "proxy/exchange/address_fields.hpp"
#include "proxy/exchange/chain.hpp"

namespace retry_proxy {
namespace {

// A slow client is left holding a copy of the last piece.
constexpr std::size_t largest_piece = 64 << 10;
constexpr int heads_per_turn = 16;
constexpr int most_interim_heads = 16;
// A gRPC client may wait for the response's head before it sends more, so the head cannot be held for long.
constexpr Duration grpc_patience{1'000};
constexpr Duration grpc_patience_while_streaming{100};
// A client may wait for the response's head before it sends any of its body.
constexpr Duration patience_with_unseen_body{100};

Stakes stakes_of(std::string_view method) {
  const bool only_reads = method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "QUERY";
  return only_reads ? Stakes::read : Stakes::resendable;
}

}  // namespace

Attempt::Attempt(Context& context, const Destination& destination, const Plan& plan)
    : context_(context),
      destination_(destination),
      plan_(plan),
      began_(context.task.now()),
      upload_(false, began_) {
  if (Flights* flights = context.surroundings.flights.get()) {
    const Target* target = plan.run.leg().otherwise ? nullptr : context.routes.back()->target.get();
    flight_ = std::make_unique<Flight>(context.task, target, destination.upstream);
    flights->add(*flight_);
  }
  connect_unless_held();
}

void Attempt::connect_unless_held() {
  if ((!flight_ || !flight_->is_held) && !awaits_start_of_body()) connect(false);
}

// An HTTP/2 client may end a request that has no body with an empty frame, just after the head. Sent on as
// chunks, that would be refused by a server that insists on a length.
bool Attempt::may_lack_announced_body() const {
  const RequestHead& request = context_.request;
  return request.has_body && !request.content_length && request.version == "2" && !context_.is_grpc &&
         destination_.upstream.http2 != config::Http2::always;
}

bool Attempt::awaits_start_of_body() {
  if (!may_lack_announced_body() || !plan_.is_first || context_.body.has_begun()) return false;
  context_.body.read_ahead(context_.task);
  return !context_.body.has_begun() && !context_.task.reached_or_wake_at(began_ + patience_with_unseen_body);
}

void Attempt::connect(bool fresh) {
  stream_.reset();
  const auto authorization = authorization_to_send(context_.request, destination_.upstream);
  const bool signs_in = authorization && signs_connection_in(*authorization);
  // IIS refuses to sign a connection in over HTTP/2, so HTTP/1.1 is used wherever it can be.
  const bool needs_http2 = context_.is_grpc || destination_.upstream.http2 == config::Http2::always;
  const bool may_resend = plan_.always_resendable && context_.body.can_resend(true);
  const Leg& leg = plan_.run.leg();
  const bool may_retry = may_resend && route().retry.attempts > 1 && !leg.otherwise && !leg.is_retry;
  stakes_ = may_retry ? stakes_of(context_.request.method) : Stakes::once;
  const LeaseTerms terms{
      .connect_timeout = route().timeouts.connect,
      .queue_timeout = route().timeouts.attempt,
      .fresh = fresh,
      .http1_only = needs_http1_ || !context_.request.upgrade.empty() || (signs_in && !needs_http2),
      .has_authorization = authorization.has_value(),
      .signs_in = signs_in,
      // It brings its own token, which a healthier endpoint may take.
      .may_move = signs_in && plan_.number > 1,
      .check_alive = !may_resend,
      .stakes = stakes_,
      .method = context_.request.method,
      .path = context_.request.path()};
  lease_ = destination_.connector.lease(context_.task, terms, context_.visits, context_.client.ties());
  state_ = State::connecting;
}

bool Attempt::poll_until(TimePoint deadline) {
  while (true) {
    const State before = state_;
    // This sets the earliest alarm, so asking first saves moving it.
    if (state_ == State::awaiting_head) cover_if_stuck();
    switch (state_) {
      case State::paused: connect_unless_held(); break;
      case State::connecting: poll_lease(); break;
      case State::awaiting_head: poll_head(); break;
      case State::holding: poll_held_body(); break;
      case State::answered:
      case State::failed: return true;
    }
    if (state_ != before) continue;
    if (state_ == State::connecting) cover_if_stuck();
    if (!context_.task.reached_or_wake_at(deadline)) return false;
    // A moment in the queue is no excuse for an upstream that then had nearly all of the time.
    const bool was_queued = queued_until_ >= began_ + (context_.task.now() - began_) / 10;
    // A client may set any deadline, so the endpoint is judged by the time that it had.
    booking().abandon();
    fail({.fault = Fault::attempt_timeout, .detail = "the deadline has passed", .was_queued = was_queued});
  }
}

void Attempt::cover_if_stuck() {
  if (!booking().is_stuck()) return;
  plan_.run.write_off(plan_.number, context_.task.now());
  if (stakes_ == Stakes::read) plan_.run.cover(context_.task.now());
}

void Attempt::poll_lease() {
  const IoStatus status = lease_->poll();
  queued_until_ = std::max(queued_until_, lease_->queued_until());
  endpoint_ = lease_->endpoint();
  if (status == IoStatus::blocked) return;
  if (status != IoStatus::ok) return fail(lease_->failure());
  const TimePoint deadline = plan_.run.leg().deadlines.for_attempts();
  // There is no time left to tell the next layer of, so poll_until() ends the attempt unsent.
  if (route().retry.chain && context_.task.now() >= deadline) return;
  // In a chain the number is a mark, which would rob the first try at another provider of its retries.
  const int number = route().retry.chain && plan_.is_first ? 1 : plan_.number;
  RequestHead request = upstream_request(context_, destination_, endpoint(), number, deadline);
  if (may_lack_announced_body() && context_.body.is_empty()) request.has_body = false;
  if (plan_.range != nullptr) {
    for (const Field field : *plan_.range) request.fields.set(field.name, field.value);
  }
  stream_ = lease_->open(request);
  booking_ = std::move(lease_->booking());
  lease_.reset();
  cursor_.emplace(context_.body);
  upload_ = Pump(request.has_body, context_.task.now());
  state_ = State::awaiting_head;
}

Pump::State Attempt::continue_upload() {
  if (!stream_) return Pump::State::done;
  BodySource& source = uploads_tunnel_ ? static_cast<BodySource&>(context_.client) : *cursor_;
  Pump::State state = upload_.run(context_.task, source, *stream_);
  // A tunnel's bytes follow the request's body, however early the 101 came.
  if (state == Pump::State::done && response_.head.status == 101 && !std::exchange(uploads_tunnel_, true)) {
    context_.body.release();
    upload_ = Pump(true, context_.task.now());
    state = upload_.run(context_.task, context_.client, *stream_);
  }
  context_.last_progress = std::max(context_.last_progress, upload_.last_progress());
  return state;
}

void Attempt::poll_head() {
  awaited_client_ = false;
  const Pump::State upload = continue_upload();
  // The exchange answers a client whose own body broke.
  if (context_.body.is_broken()) return;
  if (upload == Pump::State::broken)
    return fail({Fault::out_of_resources, "the request's body could not be reread"});

  for (int heads = 0; heads < heads_per_turn; ++heads) {
    switch (stream_->read_head()) {
      case HeadStatus::pending: return check_timeouts(upload);
      case HeadStatus::failed: return on_stream_failure();
      case HeadStatus::interim: forward_interim(stream_->response()); continue;
      case HeadStatus::final:
        response_.head = std::move(stream_->response());
        response_.is_grpc = context_.is_grpc;
        response_.head_arrived = response_.last_heard = context_.task.now();
        state_ = State::holding;
        return;
    }
  }
  context_.task.wake_later();
  check_timeouts(upload);
}

// The proxy says "100 Continue" itself. The others are hints, which can be done without.
void Attempt::forward_interim(ResponseHead& head) {
  if (head.status == 100 || plan_.range != nullptr || interim_heads_ == most_interim_heads) return;
  ++interim_heads_;
  turn_addresses(head.fields);
  context_.client.send_interim(head);
  context_.client.flush();
}

void Attempt::turn_addresses(Fields& fields) const {
  const RouteTable& table = *context_.surroundings.table;
  rewrite_addresses(fields, {context_.request, route(), destination_.upstream, endpoint(), table.router,
                             table.config->routes});
}

void Attempt::check_timeouts(Pump::State upload) {
  awaited_client_ = upload == Pump::State::awaiting_source;
  booking_.set_delayed(awaited_client_);
  const auto has_passed = [this](Timeout timeout) {
    return context_.task.reached_or_wake_at(expiry(upload_.last_progress(), timeout));
  };
  const config::Timeouts& timeouts = route().timeouts;
  if (upload != Pump::State::awaiting_source && has_passed(timeouts.attempt))
    return fail({Fault::attempt_timeout});
  if (upload != Pump::State::done && has_passed(timeouts.idle)) fail({Fault::idle_timeout});
}

void Attempt::on_stream_failure() {
  Failure failure = stream_->failure();
  // A connection that was on its way out says nothing of its endpoint.
  if (failure.stale) booking_.report(Showing::nothing, context_.task.now());
  const bool was_sent_on = failure.needs_http1 || failure.was_retired;
  if (failure.stale && plan_.run.take_free_resend(failure.sent, was_sent_on)) {
    needs_http1_ = needs_http1_ || failure.needs_http1;
    return connect(!was_sent_on);
  }
  fail(std::move(failure));
}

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

void Attempt::fail(Failure failure) {
  failure_ = std::move(failure);
  // Whatever the codec says, an upstream that began to answer has seen the request.
  failure_.sent = state_ == State::holding || (state_ == State::awaiting_head && failure_.sent);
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
  if (booking().is_empty()) return;
  if (plan_.run.leg().blames_deadline_for(outcome_, status)) return booking().abandon();
  // An error event has no status to say whose fault it is. One that retry_unless names is like a 400.
  if (status != 0 && stream_failed_ && outcome_.ruled_out) return booking().report(Showing::declined, when);
  const int grpc_status = status != 0 ? response_.grpc_status().value_or(0) : 0;
  booking().report(
      status == 0 && is_blameless() ? Showing::nothing : showing_of(outcome_, status, grpc_status), when);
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
          .grpc_status = has_response() && outcome_.failed ? response_.grpc_status().value_or(0) : 0};
}

AttemptFacts Attempt::facts() const {
  return {.upstream = endpoint().url,
          .took = context_.task.now() - began_,
          .status = has_response() ? response_.head.status : 0,
          .grpc_status = has_response() ? response_.grpc_status().value_or(0) : 0,
          .fault = failure_.fault,
          .stream_failed = stream_failed_};
}

}  // namespace retry_proxy
