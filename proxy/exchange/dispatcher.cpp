#include "proxy/exchange/dispatcher.hpp"

#include <algorithm>

#include "policies/credentials.hpp"
#include "policies/quota/quota_headers.hpp"
#include "proxy/exchange/leg_gates.hpp"

namespace retry_proxy {
namespace {

std::string failure_as_text(const Attempt& attempt) {
  const AttemptFacts facts = attempt.facts();
  if (facts.status == 0) return attempt.failure().text();
  return facts.stream_failed ? "error event" : "status " + std::to_string(facts.status);
}

QuotaReports quotas_in(const ResponseHead& head) {
  QuotaHeaders headers;
  for (const Field field : head.fields) headers.add(field.name, field.value);
  return headers.reports(std::chrono::system_clock::now());
}

}  // namespace

Dispatcher::Dispatcher(Context& context)
    : context_(context),
      bell_(context.task),
      run_(*this, {context.task.now(), context.surroundings.next_request_number()},
           with_gates(context, context.itinerary.enter(context.route(), context.routes.back()->target.get(),
                                                       false, context.task.now())),
           context.task.now(), context.surroundings.worker) {}

Dispatcher::~Dispatcher() {
  run_.cancel(context_.task.now());
  cancel_attempts();
}

bool Dispatcher::poll() {
  Task& task = context_.task;
  for (bool has_started = false; !command_;) {
    // Attempts that fail without touching the network must not keep the thread to themselves.
    if (poll_attempts() && has_started) {
      task.wake_later();
      return false;
    }
    if (context_.route().holds_requests() || context_.is_paused()) follow_reload();
    const Action action = run_.advance(task.now());
    if (const auto* send = std::get_if<Send>(&action)) {
      start_attempt(*send);
      has_started = true;
    } else if (const auto* fall_back = std::get_if<FallBack>(&action)) {
      if (!hand_over(*fall_back)) break;
    } else if (const auto* back = std::get_if<GoBack>(&action)) {
      go_back(*back);
    } else if (const auto* ending = std::get_if<Deliver>(&action)) {
      if (!is_falling_back()) note_ending(*ending);
      result_.ending.fallback_may_have_acted = ending->fallback_may_have_acted;
      if (const auto refusal = ending->fallback_refusal)
        context_.observer.on_fallback_failure(refusal == Stop::overloaded ? "it is overloaded"
                                                                          : "its quota is spent");
      if (ending->from_fallback) context_.observer.on_fallback(Handover::upstream);
      break;
    } else {
      const auto* hold = std::get_if<Hold>(&action);
      if (hold != nullptr) context_.observer.on_hold(*hold, task.now());
      if (hold == nullptr && racing_.empty()) context_.observer.on_backoff(task.now());
      task.wake_at(hold != nullptr ? hold->until : std::get<Wait>(action).until);
      if (!racing_.empty()) return false;
      // Thousands of requests may wait at once, so spare room in each head adds up.
      context_.client.request().fields.shrink();
      // Reading may uncover that the client has left, which the run must then be asked about.
      context_.body.read_ahead(task);
      if (is_present(false)) return false;
    }
  }
  return !command_ || poll_command();
}

bool Dispatcher::poll_attempts() {
  const TimePoint deadline = run_.leg().deadlines.for_attempts();
  for (std::size_t i = 0; i < racing_.size(); ++i) {
    if (!racing_[i]->poll_until(deadline)) continue;
    std::unique_ptr<Attempt> attempt = std::move(racing_[i]);
    racing_.erase(racing_.begin() + static_cast<std::ptrdiff_t>(i--));
    if (end_attempt(std::move(attempt))) return true;
  }
  return false;
}

void Dispatcher::start_attempt(const Send& send) {
  const config::Route& route = context_.route();
  if (!is_falling_back()) result_.last = {};
  context_.observer.on_send(send, is_falling_back(), context_.task.now());
  if (context_.trace) context_.trace->on_attempt(tracing::attempt_key(send.number, is_falling_back()), route);
  const Route& connectors = *context_.routes.back();
  const Destination destination =
      is_falling_back() ? Destination{route, *route.fallback_upstream(), *connectors.fallback_upstream}
                        : Destination{route, *route.upstream, *connectors.upstream};
  racing_.push_back(
      std::make_unique<Attempt>(context_, destination, Attempt::Plan{send, run_, range_.get()}));
}

bool Dispatcher::end_attempt(std::unique_ptr<Attempt> attempt) {
  AttemptEnd end = attempt->end();
  QuotaSource quotas;
  if (run_.leg().quotas != nullptr) quotas = [&head = attempt->head()] { return quotas_in(head); };
  end.quotas = &quotas;
  end.rival_in_flight = std::ranges::any_of(racing_, &Attempt::is_in_flight);
  // A wait counts from the moment of the failure, however long this turn has run.
  const TimePoint now = end.outcome.failed ? context_.task.loop().exact_now() : context_.task.now();
  const Judgement judgement = run_.on_attempt_end(end, now);
  note_end(*attempt, end.outcome.label, judgement);
  if (is_falling_back()) {
    if (end.outcome.failed) context_.observer.on_fallback_failure(failure_as_text(*attempt));
    if (run_.is_answered_by_fallback()) result_.fallback = std::move(attempt);
    return false;
  }
  if (!judgement.ends_race) return false;
  cancel_attempts();
  // Kept through a wait, it is the answer if the wait is cut short.
  result_.last = LastAttempt::of(std::move(attempt), judgement.retry.has_value());
  return judgement.retry.has_value();
}

void Dispatcher::cancel_attempts() {
  for (const auto& attempt : racing_) note_end(*attempt, "cancelled", {});
  racing_.clear();
}

void Dispatcher::note_end(const Attempt& attempt, std::string_view label, const Judgement& judgement) {
  context_.observer.on_attempt_end(attempt.number(), attempt.facts(), label, judgement);
  if (const Elapsed time = attempt.time_queued(); time > Elapsed::zero())
    context_.observer.on_connection_wait(attempt.number(), time);
}

void Dispatcher::resume(const Failure& failure, Fields range) {
  range_ = std::make_unique<const Fields>(std::move(range));
  const Judgement judgement = run_.on_break(failure.fault, context_.task.loop().exact_now());
  context_.observer.on_break(failure.fault, run_.last_outcome().label, judgement);
}

void Dispatcher::note_ending(const Deliver& ending) {
  result_.ending = ending;
  context_.observer.on_ending(ending, context_.task.now());
}

Duration Dispatcher::draw(Duration low, Duration high) {
  return context_.surroundings.random.between(low, high);
}

bool Dispatcher::is_present(bool for_sure) {
  return (for_sure ? context_.client.confirm_presence() : context_.client.watch_presence()) ==
         Presence::present;
}

bool Dispatcher::has_sent(int number) const {
  return std::ranges::any_of(racing_, [number](const auto& attempt) {
    return attempt->is_in_flight() && attempt->number() == number;
  });
}

bool Dispatcher::is_injected(int number) const {
  return std::ranges::any_of(racing_, [number](const auto& attempt) {
    return attempt->injected() != Injected::nothing && attempt->number() == number;
  });
}

bool Dispatcher::can_race() const {
  // A client that signed in on one connection is a stranger on a second, whose 401 would win the race.
  const auto authorization = authorization_to_send(context_.request, *context_.route().upstream);
  return context_.body.is_wholly_recorded() && context_.request.upgrade.empty() &&
         context_.client.ties().empty() && !(authorization && signs_connection_in(*authorization));
}

}  // namespace retry_proxy
