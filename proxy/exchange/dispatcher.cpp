#include "proxy/exchange/dispatcher.hpp"

#include <algorithm>

#include "policies/credentials.hpp"
#include "policies/quota/quota_headers.hpp"
#include "proxy/exchange/caller.hpp"

namespace retry_proxy {
namespace {

std::unique_ptr<Answer> answer_of(const config::FallbackResponse& response) {
  Reply reply = make_reply(response.status, "", response.body);
  for (const auto& header : response.headers) reply.head.fields.remove(header.name);
  for (const auto& [name, value] : response.headers) reply.head.fields.add(name, value);
  return std::make_unique<LocalAnswer>(std::move(reply));
}

void put_under(Concurrency* concurrency, const RequestHead& request, Leg& leg) {
  leg.concurrency = concurrency;
  if (concurrency != nullptr) leg.kind = kind_of(request.method, request.path());
}

Caller caller_at(const config::Upstream& upstream, const Context& context) {
  return caller_of(context.request, context.client.client_ip(), upstream,
                   context.itinerary.shows_credentials_to(upstream.endpoints.front()));
}

// Completes the leg of the present route. Only one that holds, paces or fails over pays to learn who is
// asking.
Leg with_gates(const Context& context, Leg leg) {
  const config::Route& route = context.route();
  put_under(context.routes.back()->concurrency.get(), context.request, leg);
  leg.quotas = context.routes.back()->quotas.get();
  if (route.holds_requests()) leg.max_hold = route.circuit_breaker->max_hold;
  const bool fails_over = route.retry.fails_over();
  if (fails_over) leg.kind = kind_of(context.request.method, context.request.path());
  if (leg.max_hold || leg.quotas != nullptr || fails_over) leg.caller = caller_at(*route.upstream, context);
  return leg;
}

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
      task.wake_at(hold != nullptr ? hold->until : std::get<Wait>(action).until);
      if (!racing_.empty()) return false;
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
  if (!is_falling_back()) {
    result_.last.reset();
    context_.observer.on_send(send, context_.task.now());
  }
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
  if (is_falling_back()) {
    if (end.outcome.failed) context_.observer.on_fallback_failure(failure_as_text(*attempt));
    if (run_.is_answered_by_fallback()) result_.fallback = std::move(attempt);
    return false;
  }
  if (judgement.ends_race) cancel_attempts();
  context_.observer.on_attempt_end(end.number, attempt->facts(), end.outcome.label, judgement);
  // Kept through a wait, it is the answer if the wait is cut short.
  if (judgement.ends_race && (!judgement.retry || attempt->is_cheap_to_keep()))
    result_.last = std::move(attempt);
  // Thousands of requests may wait at once, so spare room in each head adds up.
  if (judgement.retry && result_.last) result_.last->head().fields.shrink();
  return judgement.retry.has_value();
}

void Dispatcher::cancel_attempts() {
  for (const auto& attempt : racing_) {
    if (!is_falling_back())
      context_.observer.on_attempt_end(attempt->end().number, attempt->facts(), "cancelled", {});
  }
  racing_.clear();
}

void Dispatcher::resume(const Failure& failure, Fields range) {
  range_ = std::make_unique<const Fields>(std::move(range));
  const Judgement judgement = run_.on_break(failure.fault, context_.task.loop().exact_now());
  context_.observer.on_break(failure.fault, run_.last_outcome().label, judgement);
}

void Dispatcher::note_ending(const Deliver& ending) {
  result_.ending = ending;
  context_.observer.on_ending(ending);
}

bool Dispatcher::hand_over(const FallBack& action) {
  note_ending(action.otherwise);
  if (fork_ && fork_->has_gone_back) {
    context_.observer.on_fallback(fork_->kind);
    result_.fallback = std::move(fork_->other_answer);
    return false;
  }
  if (action.keeps_way_back)
    fork_ = std::make_unique<Fork>(Fork{context_.routes.back(), context_.itinerary, action.kind});
  context_.observer.on_fail_over(action.otherwise.fail_over);
  const config::Route& route = context_.route();
  const TimePoint now = context_.task.now();
  if (action.kind == Handover::upstream) {
    Leg leg = context_.itinerary.fall_back(action.otherwise, now);
    const Route& limits = *context_.routes.back();
    put_under(limits.fallback_concurrency.get(), context_.request, leg);
    leg.quotas = limits.fallback_quotas.get();
    if (leg.quotas != nullptr) leg.caller = caller_at(*route.fallback_upstream(), context_);
    run_.enter(leg, now);
  } else if (action.kind == Handover::command) {
    command_ = make_command_fallback(context_, *action.otherwise.stop, result_.last.get());
  } else if (action.kind == Handover::response) {
    context_.observer.on_fallback(action.kind);
    result_.fallback = answer_of(std::get<config::FallbackResponse>(route.on_failure));
  } else {
    context_.observer.on_fallback(action.kind);
    result_ = {};
    context_.enter(context_.table, next_route()->index);
    Target* const target = context_.routes.back()->target.get();
    run_.enter(
        with_gates(context_, context_.itinerary.enter(context_.route(), target, run_.may_have_acted(), now)),
        now);
  }
  return action.kind == Handover::upstream || action.kind == Handover::route;
}

void Dispatcher::go_back(const GoBack& action) {
  if (is_falling_back()) {
    fork_->other_answer = std::move(result_.fallback);
  } else {
    note_ending(action.ending);
    if (result_.last && result_.last->has_response()) fork_->other_answer = std::move(result_.last);
  }
  result_ = {};
  fork_->has_gone_back = true;
  context_.itinerary = fork_->itinerary;
  context_.routes.push_back(fork_->route);
  context_.observer.on_going_back(context_.route().name, *fork_->route->counters);
  const TimePoint now = context_.task.now();
  run_.go_back(with_gates(context_, context_.itinerary.follow(context_.route(), fork_->route->target.get(),
                                                              false, now)),
               now);
}

bool Dispatcher::poll_command() {
  if (!command_->poll()) return false;
  result_.fallback = std::move(command_->answer);
  result_.fallback ? context_.observer.on_fallback(Handover::command)
                   : context_.observer.on_fallback_failure(command_->error);
  return true;
}

// A reload that gives a route another upstream is most likely the cure for the outage that its requests are
// held in. Any other request finishes under the settings that it began with.
void Dispatcher::follow_reload() {
  const Route& old = *context_.routes.back();
  const RouteTable& table = *context_.surroundings.table;
  if (old.index < table.routes.size() && table.routes[old.index].get() == &old) return;
  // It follows only where a new request would go too, or its credentials could reach a stranger.
  auto index = table.router.find(context_.request);
  while (index && table.routes[*index]->counters != old.counters) {
    const bool goes_on =
        std::holds_alternative<config::ContinueOnFailure>(table.routes[*index]->settings->on_failure);
    if (!goes_on || context_.itinerary.is_on_first_route()) return;
    index = table.router.find_after(*index, context_.request);
  }
  if (!index) return;
  const Route& latest = *table.routes[*index];
  if (*latest.settings->upstream == *old.settings->upstream ||
      could_escape(*latest.settings, context_.request.path()) ||
      !run_.may_follow(context_.itinerary.knows_repeat(latest.settings->upstream.get())))
    return;
  context_.enter(context_.surroundings.table, *index);
  const TimePoint now = context_.task.now();
  const Leg leg =
      context_.itinerary.follow(*latest.settings, latest.target.get(), run_.may_have_acted(), now);
  run_.follow(with_gates(context_, leg), now);
}

const Route* Dispatcher::next_route() const {
  if (!context_.table) return nullptr;
  const auto next = context_.table->router.find_after(context_.routes.back()->index, context_.request);
  return next ? context_.table->routes[*next].get() : nullptr;
}

Alternative Dispatcher::alternative() const {
  // The answer that it has kept may be a refusal, so it is no more to be given after an effect than a new
  // try.
  if (fork_ && fork_->has_gone_back) return {fork_->other_answer ? fork_->kind : Handover::none};
  const Route* next = next_route();
  return context_.itinerary.alternative(next != nullptr ? next->settings.get() : nullptr);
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
    return attempt->is_in_flight() && attempt->end().number == number;
  });
}

bool Dispatcher::can_race() const {
  // A client that signed in on one connection is a stranger on a second, whose 401 would win the race.
  const auto authorization = authorization_to_send(context_.request, *context_.route().upstream);
  return context_.body.is_wholly_recorded() && context_.request.upgrade.empty() &&
         context_.client.ties().empty() && !(authorization && signs_connection_in(*authorization));
}

}  // namespace retry_proxy
