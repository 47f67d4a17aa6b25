#include "proxy/exchange/exchange.hpp"

#include <cassert>

#include "proxy/exchange/grpc_fields.hpp"
#include "proxy/exchange/grpc_problems.hpp"
#include "proxy/exchange/problems.hpp"
#include "proxy/exchange/request_id.hpp"
#include "proxy/exchange/sdk_advice.hpp"
#include "proxy/exchange/traces.hpp"
#include "proxy/routing/path.hpp"
#include "proxy/telemetry/access_log.hpp"

namespace retry_proxy {
namespace {

// A FIN may be a client that left, or one that has only finished sending.
constexpr Duration patience_after_half_close{1'000};
// For the status page, unless log.slower_than says what is slow.
constexpr Duration slow_answer{1'000};
constexpr std::uint64_t small_body = 1 << 10;

Problem shutting_down() { return {503, "destination_unavailable", "the proxy is shutting down"}; }

std::string why_kept_out(const Dispatcher::Result& result) {
  if (result.ending.fail_over == FailOverCause::detour) return "the upstream is down or spent";
  const Failure last = result.last.miss ? result.last.miss->failure : Failure{};
  // A wrong password for the egress proxy must not pass for an outage of the upstream.
  const bool blames_egress = last.fault == Fault::egress_denied || last.fault == Fault::egress_failed;
  return blames_egress ? "the circuit is open; " + last.text() : "the circuit is open";
}

}  // namespace

Exchange::Exchange(Loop& loop, ClientStream& client, Surroundings& surroundings)
    : Task(loop),
      context_{.task = *this,
               .client = client,
               .request = client.request(),
               .surroundings = surroundings,
               .last_progress = now()} {
  remove_dot_segments(client.request().target);
  if (const auto& header = surroundings.table->config->request_id)
    context_.observer.on_id(settle_request_id(client.request().fields, *header));
  if (const auto& tracing = surroundings.table->config->tracing) begin_trace(context_, *tracing);
}

void Exchange::run() {
  while (state_ != State::finished) {
    const State before = state_;
    step();
    if (state_ == before) check_client();
    if (state_ == before) return;
  }
}

void Exchange::step() {
  switch (state_) {
    case State::routing: return choose_route();
    case State::dispatching: return dispatcher_->poll() ? deliver(dispatcher_->result()) : void();
    case State::relaying: return poll_relay();
    case State::resuming: return dispatcher_->poll() ? deliver_rest(dispatcher_->result()) : void();
    case State::finished: return;
  }
}

void Exchange::choose_route() {
  if (has_looped(context_))
    return answer_with({508, "proxy_loop_detected", "the request came back to this proxy"});
  const auto index = context_.surroundings.table->router.find(context_.request);
  if (!index) return answer_with({404, "destination_not_found", "no route matches the request"});
  context_.enter(context_.surroundings.table, *index);
  if (could_escape(context_.route(), context_.request.path())) return answer_with(problem_of(escaping_path));
  if (forwards_left(context_.request) == 0) return answer_as_last_hop();
  dispatcher_ = std::make_unique<Dispatcher>(context_);
  state_ = State::dispatching;
}

// The echo that TRACE asks for would show a script its own cookies.
void Exchange::answer_as_last_hop() {
  if (context_.request.method == "TRACE")
    return answer_with(problem_of(Refusal{405, "the proxy does not answer TRACE itself"}));
  Reply reply = make_reply(200, "", "");
  reply.head.fields.add("Allow", usual_methods);
  commit(std::make_unique<LocalAnswer>(std::move(reply)));
}

void Exchange::deliver(Dispatcher::Result& result) {
  if (result.fallback) return commit(std::move(result.fallback));
  if (result.ending.stop) return answer_with_failure(result);
  if (context_.route().retry.resume) {
    const auto resumption = Resumption::of(context_.request, result.last.response->head());
    if (resumption) resumption_ = std::make_unique<const Resumption>(*resumption);
  }
  commit(std::move(result.last.response));
}

void Exchange::answer_with_failure(Dispatcher::Result& result) {
  const Stop stop = *result.ending.stop;
  if (stop == Stop::client_gone &&
      (result.last.is_empty() || context_.client.watch_presence() == Presence::gone))
    return finish();
  if (stop == Stop::circuit_open) {
    return answer_with({503, "destination_unavailable", why_kept_out(result)},
                       std::max(result.ending.retry_after, Duration{1}));
  }
  if (stop == Stop::overloaded)
    return answer_with({503, "connection_limit_reached", "the upstream is overloaded"},
                       std::chrono::seconds(1));
  if (stop == Stop::rate_limited) {
    return answer_with(
        {429, "http_request_error", "the upstream's quota has no room for this request in time"},
        std::max(result.ending.retry_after, Duration{1}));
  }
  if (result.last.is_empty() && stop == Stop::deadline)
    return answer_with(problem_of(Failure{Fault::attempt_timeout, "the deadline has passed"}));
  if (result.last.is_empty()) return answer_with(shutting_down());
  if (result.last.response) {
    const std::optional<Problem> refusal = refusal_of_http1(result.last.response->head(), context_);
    return refusal ? answer_with(*refusal) : commit(std::move(result.last.response));
  }
  if (result.last.miss->client_stalled)
    return answer_with(problem_of(Refusal{408, "the request's body stopped coming"}));
  const Failure& failure = result.last.miss->failure;
  Problem problem = problem_of(failure);
  blame_grpc_deadline(problem, context_);
  suggest_http2(problem, failure, context_);
  answer_with(problem);
}

void Exchange::answer_with(const Problem& problem, Duration retry_after) {
  context_.observer.on_error(problem.detail);
  // A small body left unread would cost the client its connection.
  if (context_.request.content_length && *context_.request.content_length <= small_body)
    context_.body.read_ahead(*this);
  Reply reply = make_reply(problem, context_.request);
  if (retry_after > Duration::zero()) {
    reply.head.fields.add("Retry-After",
                          std::to_string(std::chrono::ceil<std::chrono::seconds>(retry_after).count()));
  }
  commit(std::make_unique<LocalAnswer>(std::move(reply)));
}

void Exchange::commit(std::unique_ptr<Answer> answer) {
  assert(!relay_);
  ResponseHead& head = answer->head();
  if (context_.request.method == "HEAD") head.has_body = false;
  // To gRPC, a Date would be metadata that the server never sent.
  if (!head.fields.contains("Date") && context_.grpc_form == GrpcForm::none) add_date(head.fields);
  const bool has_route = !context_.routes.empty();
  context_.observer.on_commit(head.status, now());
  if (has_route) add_retry_fields(head.fields);
  const config::Config& settings = *context_.surroundings.table->config;
  if (settings.request_id || !settings.log.headers.empty()) trade_logged_fields(head.fields, settings);
  // Attempts that are still open go now, with any place in a queue.
  if (!resumption_) dispatcher_.reset();
  context_.table.reset();
  is_last_word_ = now() >= context_.surroundings.drain_deadline;
  relay_ = std::make_unique<Relay>(context_, std::move(answer),
                                   (has_route ? context_.route().timeouts : config::Timeouts{}).idle);
  state_ = State::relaying;
}

// Notes the response's headers that are logged, and gives it the request's id.
void Exchange::trade_logged_fields(Fields& fields, const config::Config& settings) {
  const std::string& id = context_.observer.record().id;
  for (const std::string& name : settings.log.headers) {
    if (fields.contains(name)) context_.observer.on_logged_header(name, fields.join(name, ", "));
  }
  if (id.empty() || !settings.request_id) return;
  // A provider's support asks for its own id, which the client will no longer see.
  if (const auto theirs = fields.find(*settings.request_id); theirs && theirs != id)
    context_.observer.on_logged_header(*settings.request_id, *theirs);
  fields.set(*settings.request_id, id);
}

void Exchange::add_retry_fields(Fields& fields) {
  const RequestRecord& record = context_.observer.record();
  // In a chain of proxies, these would be the next one's.
  if (fields.contains("X-Retry-Attempts")) {
    for (const auto* name : {"X-Retry-Attempts", "X-Retry-Stop", "X-Retry-Fallback", "X-Retry-Wait-Ms"})
      fields.remove(name);
  }
  fields.add("X-Retry-Attempts", std::to_string(record.attempts));
  if (const Elapsed waited = record.waited.total(); waited > std::chrono::microseconds(500))
    fields.set("X-Retry-Wait-Ms", std::to_string(std::chrono::round<Duration>(waited).count()));
  // The next proxy's count includes this one's.
  if (context_.grpc_form != GrpcForm::none && record.attempts > 1 && !fields.contains(previous_grpc_attempts))
    state_previous_grpc_attempts(fields, context_.request, record.attempts - 1);
  if (!record.extras->fallback.empty()) fields.set("X-Retry-Fallback", record.extras->fallback);
  if (!record.stop || record.stop == Stop::client_gone) return;
  fields.set("X-Retry-Stop", name_of(*record.stop));
  const Deliver& ending = dispatcher_->result().ending;
  // The response may be a refusal, which would tell any client or proxy that a resend is safe.
  if (ending.fallback_may_have_acted) fields.set("X-Should-Retry", "false");
  advise_sdk(context_.request,
             {*record.stop, record.attempts, ending.ruled_out, context_.itinerary.has_alternative()}, fields);
}

void Exchange::poll_relay() {
  switch (relay_->poll()) {
    case Relay::State::running: return;
    case Relay::State::done: return finish();
    case Relay::State::client_stalled: return break_off("the client stopped sending or reading");
    case Relay::State::answer_broke: break;
  }
  if (!resumption_) return end_broken_answer();
  dispatcher_->resume(relay_->failure(), resumption_->ask_from(relay_->bytes_sent()));
  state_ = State::resuming;
}

void Exchange::end_broken_answer() {
  Problem problem = problem_of(relay_->failure());
  problem.detail.insert(0, "the response broke off: ");
  blame_grpc_deadline(problem, context_);
  context_.observer.on_error(problem.detail);
  if (!relay_->end_with_status(problem)) finish();
}

void Exchange::deliver_rest(Dispatcher::Result& result) {
  if (result.ending.stop) return end_broken_answer();
  if (!resumption_->is_continued_by(result.last.response->head(), relay_->bytes_sent())) {
    return break_off("the response broke off, and the upstream did not send the rest of the same resource");
  }
  context_.observer.count(&RouteCounts::resumes);
  relay_->continue_with(std::move(result.last.response));
  state_ = State::relaying;
}

// What can end an exchange in any state.
void Exchange::check_client() {
  const Presence presence = context_.client.watch_presence();
  if (presence == Presence::gone) return abandon(Stop::client_gone);
  if (!relay_ && context_.body.is_broken()) {
    context_.observer.on_interruption(Stop::not_retryable, false, now());
    return answer_with(problem_of(Refusal{400, "the request's body is malformed or cut short"}));
  }
  if (!is_last_word_ && reached_or_wake_at(context_.surroundings.drain_deadline)) {
    if (relay_) return end_at_drain_deadline();
    context_.observer.on_interruption(Stop::draining, false, now());
    return answer_with(shutting_down());
  }
  if (presence == Presence::half_closed && !(relay_ && (relay_->is_tunnel() || relay_->awaits_client()))) {
    half_closed_at_ = std::min(half_closed_at_, now());
    const TimePoint silent_since = std::max(half_closed_at_, context_.last_progress);
    if (reached_or_wake_at(silent_since + patience_after_half_close)) return abandon(Stop::client_gone);
  }
  if (!relay_) context_.client.flush();
}

void Exchange::end_at_drain_deadline() {
  context_.observer.on_interruption(Stop::draining, true, now());
  is_last_word_ = relay_->end_with_status(shutting_down());
  if (!is_last_word_) finish();
}

void Exchange::break_off(const std::string& why) {
  context_.observer.on_error(why);
  finish();
}

void Exchange::abandon(Stop reason) {
  context_.observer.on_interruption(reason, relay_ != nullptr, now());
  finish();
}

void Exchange::finish() {
  if (context_.is_grpc_call()) {
    const std::optional<int> sent = relay_ ? relay_->grpc_status() : std::nullopt;
    context_.observer.on_grpc_status(sent ? *sent : status_of_unfinished_call(context_));
  }
  relay_.reset();
  dispatcher_.reset();
  context_.client.close();
  state_ = State::finished;

  const config::Log& log = context_.surroundings.table->config->log;
  context_.observer.on_finish(now(), log.slower_than);
  if (context_.trace) end_trace(context_);
  const RequestRecord& record = context_.observer.record();
  if (context_.surroundings.remember &&
      (record.is_eventful() || (!log.slower_than && record.answered > slow_answer)))
    context_.surroundings.remember(context_.request, record, context_.observer.counters(), now());
  if (log.access == config::AccessLog::all ||
      (log.access == config::AccessLog::failures && record.is_eventful())) {
    context_.surroundings.log_access(access_line(context_.request, record, now() - record.began, log),
                                     log.format);
  }
}

}  // namespace retry_proxy
