#include "proxy/exchange/exchange.hpp"

#include "proxy/exchange/problems.hpp"
#include "proxy/exchange/sdk_advice.hpp"
#include "proxy/routing/path.hpp"
#include "proxy/telemetry/access_log.hpp"

namespace retry_proxy {
namespace {

// A FIN may be a client that left, or one that has only finished sending.
constexpr Duration patience_after_half_close{1'000};
constexpr std::uint64_t small_body = 1 << 10;

}  // namespace

Exchange::Exchange(Loop& loop, ClientStream& client, std::shared_ptr<const RouteTable> table,
                   Surroundings& surroundings)
    : Task(loop),
      table_(std::move(table)),
      context_{.task = *this,
               .client = client,
               .request = client.request(),
               .surroundings = surroundings,
               .body = ReplayBody(client, table_->config.limits, surroundings.replay),
               .record = {.began = now()},
               .is_grpc = client.request().is_grpc(),
               .last_progress = now()} {
  remove_dot_segments(client.request().target);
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
    case State::retrying: return retrier_->poll() ? after_attempts() : void();
    case State::falling_back: return fallback_->poll() ? after_fallback() : void();
    case State::relaying: return poll_relay();
    case State::resuming: return retrier_->poll() ? after_resuming() : void();
    case State::finished: return;
  }
}

void Exchange::choose_route() {
  if (has_looped(context_))
    return answer_with({508, "proxy_loop_detected", "the request came back to this proxy"});
  const auto index = table_->router.find(context_.request);
  if (!index) return answer_with({404, "destination_not_found", "no route matches the request"});
  enter_route(*index);
  if (could_escape(route_->settings, context_.request.path())) return answer_with(problem_of(escaping_path));
  begin_attempts();
}

void Exchange::enter_route(std::size_t index) {
  route_ = &table_->routes[index];
  context_.record.route = route_->settings.name;
  context_.record.stop.reset();
}

void Exchange::begin_attempts() {
  context_.itinerary.enter(route_->settings);
  retrier_.emplace(context_, *route_);
  state_ = State::retrying;
}

void Exchange::after_attempts() {
  Retrier::Result& result = retrier_->result();
  context_.record.stop = result.stop;
  ruled_out_ = result.outcome.ruled_out;
  if (result.stop) return try_on_failure() ? void() : answer_with_failure();
  if (route_->settings.retry.resume) {
    const auto resumption = Resumption::of(context_.request, result.last->head());
    if (resumption) resumption_ = std::make_unique<const Resumption>(*resumption);
  }
  commit(std::move(result.last));
}

bool Exchange::try_on_failure() {
  const Retrier::Result& result = retrier_->result();
  const bool applies =
      result.stop == Stop::circuit_open || (result.outcome.invites_retry() && !result.outcome.echo);
  if (!applies || context_.client.presence() != Presence::present) return false;

  if (std::holds_alternative<config::ContinueOnFailure>(route_->settings.on_failure)) {
    const auto next = table_->router.find_after(route_ - table_->routes.data(), context_.request);
    if (!next) return false;
    if (!clear_for_handover(context_, *route_, *retrier_, table_->routes[*next].settings.upstream.get()))
      return false;
    context_.record.fallback = "continue";
    route_->counters.update([](RouteCounts& counts) { counts.fallbacks.add("continue"); });
    enter_route(*next);
    begin_attempts();
    wake();
    return true;
  }
  fallback_ = make_fallback(context_, *route_, *retrier_);
  if (fallback_) state_ = State::falling_back;
  return fallback_ != nullptr;
}

void Exchange::after_fallback() {
  const std::unique_ptr<Fallback> fallback = std::move(fallback_);
  if (!fallback->answer) {
    context_.record.error = "the fallback failed: " + fallback->error;
    return answer_with_failure();
  }
  context_.record.fallback = fallback->kind;
  route_->counters.update([&](RouteCounts& counts) { counts.fallbacks.add(fallback->kind); });
  commit(std::move(fallback->answer));
}

void Exchange::answer_with_failure() {
  Retrier::Result& result = retrier_->result();
  if (result.stop == Stop::client_gone && context_.client.presence() == Presence::gone) return finish();
  if (result.stop == Stop::circuit_open) {
    return answer_with({503, "destination_unavailable", "the circuit is open"},
                       std::max(result.circuit_reopens_in, Duration{1}));
  }
  if (!result.last && result.stop == Stop::client_gone) return finish();
  if (!result.last) return answer_with({503, "destination_unavailable", "the proxy is shutting down"});
  if (result.last->has_response()) return commit(std::move(result.last));
  if (result.last->client_stalled())
    return answer_with(problem_of(Refusal{408, "the request's body stopped coming"}));
  answer_with(problem_of(result.last->failure()));
}

void Exchange::answer_with(const Problem& problem, Duration retry_after) {
  std::string& error = context_.record.error;
  error = error.empty() ? problem.detail : problem.detail + "; " + error;
  context_.record.failed = true;
  // A small body left unread would cost the client its connection.
  if (context_.request.content_length && *context_.request.content_length <= small_body)
    context_.body.read_ahead(*this);
  Reply reply = make_reply(problem, context_.is_grpc);
  if (retry_after > Duration::zero()) {
    reply.head.fields.add("Retry-After",
                          std::to_string(std::chrono::ceil<std::chrono::seconds>(retry_after).count()));
  }
  commit(std::make_unique<LocalAnswer>(std::move(reply)));
}

void Exchange::commit(std::unique_ptr<Answer> answer) {
  // Attempts that are still open go now, with any claim on the circuit.
  fallback_.reset();
  if (!resumption_) retrier_.reset();
  ResponseHead& head = answer->head();
  if (context_.request.method == "HEAD") head.has_body = false;
  if (route_ != nullptr) add_retry_fields(head.fields);
  context_.record.status = head.status;
  relay_.emplace(context_, std::move(answer),
                 route_ != nullptr ? route_->settings.timeouts.idle : config::Timeouts{}.idle);
  state_ = State::relaying;
}

void Exchange::add_retry_fields(Fields& fields) const {
  const RequestRecord& record = context_.record;
  // In a chain of proxies, these would be the next one's.
  if (fields.contains("X-Retry-Attempts")) {
    for (const auto* name : {"X-Retry-Attempts", "X-Retry-Stop", "X-Retry-Fallback"}) fields.remove(name);
  }
  fields.add("X-Retry-Attempts", std::to_string(record.attempts));
  if (!record.fallback.empty()) fields.set("X-Retry-Fallback", record.fallback);
  if (!record.stop || record.stop == Stop::client_gone) return;
  fields.set("X-Retry-Stop", name_of(*record.stop));
  advise_sdk(context_.request,
             {*record.stop, record.attempts, ruled_out_, context_.itinerary.has_alternative()}, fields);
}

void Exchange::poll_relay() {
  switch (relay_->poll()) {
    case Relay::State::running: return;
    case Relay::State::done: return finish();
    case Relay::State::client_stalled: return break_off("the client stopped sending or reading");
    case Relay::State::answer_broke: break;
  }
  if (!resumption_) return break_off("the response broke off: " + relay_->failure().text());
  retrier_->resume(relay_->failure(), resumption_->ask_from(relay_->bytes_sent()));
  state_ = State::resuming;
}

void Exchange::after_resuming() {
  Retrier::Result& result = retrier_->result();
  context_.record.stop = result.stop;
  if (result.stop) return break_off("the response broke off: " + relay_->failure().text());
  if (!resumption_->is_continued_by(result.last->head(), relay_->bytes_sent())) {
    return break_off("the response broke off, and the upstream did not send the rest of the same resource");
  }
  route_->counters.update([](RouteCounts& counts) { ++counts.resumes; });
  relay_->continue_with(std::move(result.last));
  state_ = State::relaying;
}

// What can end an exchange in any state.
void Exchange::check_client() {
  const Presence presence = context_.client.presence();
  if (presence == Presence::gone) return abandon(Stop::client_gone);
  if (!relay_ && context_.body.is_broken()) {
    give_up(Stop::not_retryable);
    return answer_with(problem_of(Refusal{400, "the request's body is malformed or cut short"}));
  }
  if (reached_or_wake_at(context_.surroundings.drain_deadline)) {
    if (relay_) return abandon(Stop::draining);
    give_up(Stop::draining);
    return answer_with({503, "destination_unavailable", "the proxy is shutting down"});
  }
  if (presence == Presence::half_closed && !(relay_ && (relay_->is_tunnel() || relay_->awaits_client()))) {
    half_closed_at_ = std::min(half_closed_at_, now());
    const TimePoint silent_since = std::max(half_closed_at_, context_.last_progress);
    if (reached_or_wake_at(silent_since + patience_after_half_close)) return abandon(Stop::client_gone);
  }
  if (!relay_) context_.client.flush();
}

void Exchange::break_off(std::string why) {
  context_.record.error = std::move(why);
  context_.record.failed = true;
  finish();
}

// For an end that the retrier did not decide.
void Exchange::give_up(Stop reason) {
  if (context_.record.stop) return;
  context_.record.stop = reason;
  if (!relay_)
    route_->counters.update([reason](RouteCounts& counts) { counts.gave_up.add(name_of(reason)); });
}

void Exchange::abandon(Stop reason) {
  give_up(reason);
  finish();
}

void Exchange::finish() {
  relay_.reset();
  fallback_.reset();
  retrier_.reset();
  context_.client.close();
  state_ = State::finished;

  const RequestRecord& record = context_.record;
  const Elapsed took = now() - record.began;
  (route_ != nullptr ? route_->counters : context_.surroundings.unrouted).update([&](RouteCounts& counts) {
    counts.requests.add(record.status);
    counts.duration.observe(took);
  });
  const config::Log& log = table_->config.log;
  const bool eventful = record.attempts > 1 || record.failed || record.stop || !record.fallback.empty();
  if (log.access == config::AccessLog::all || (log.access == config::AccessLog::failures && eventful)) {
    context_.surroundings.log_access(access_line(context_.request, record, took, log.format), log.format);
  }
}

}  // namespace retry_proxy
