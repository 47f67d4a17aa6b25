#include "proxy/exchange/attempt.hpp"

#include "policies/credentials.hpp"

namespace retry_proxy {
namespace {

constexpr int heads_per_turn = 16;
constexpr int most_interim_heads = 16;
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
  if (route().fault) draw_injection();
  connect_unless_held();
}

void Attempt::connect_unless_held() {
  if (injection_ && !gets_past_injection()) return;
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
  if (const std::string_view address = lease_->address(); address != address_) address_ = address;
  had_choice_ = had_choice_ || !lease_->booking().is_empty();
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
  if (context_.trace && destination_.upstream.edit_of(tracing::parent_header) == nullptr) {
    context_.trace->mark(request.fields,
                         tracing::attempt_key(plan_.number, plan_.run.leg().otherwise.has_value()));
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

void Attempt::check_timeouts(Pump::State upload) {
  awaited_client_ = upload == Pump::State::awaiting_source;
  booking_.set_delayed(awaited_client_);
  const auto has_passed = [this](Timeout timeout) {
    return context_.task.reached_or_wake_at(expiry(upload_.last_progress(), timeout));
  };
  const config::Timeouts& timeouts = route().timeouts;
  Timeout for_reply = timeouts.attempt;
  if (for_reply && injection_) *for_reply -= injected_delay();
  if (upload != Pump::State::awaiting_source && has_passed(for_reply)) return fail({Fault::attempt_timeout});
  if (upload != Pump::State::done && has_passed(timeouts.idle)) fail({Fault::idle_timeout});
}

void Attempt::on_stream_failure() {
  Failure failure = stream_->failure();
  // A connection that was on its way out says nothing of its endpoint.
  if (failure.stale) booking_.report(Showing::nothing, context_.task.now());
  const bool was_sent_on = failure.needs_http1 || failure.was_retired;
  if (failure.stale && plan_.run.take_free_resend(failure.sent, was_sent_on)) {
    needs_http1_ = needs_http1_ || failure.needs_http1;
    booking_.stint().withdraw();
    return connect(!was_sent_on);
  }
  fail(std::move(failure));
}

}  // namespace retry_proxy
