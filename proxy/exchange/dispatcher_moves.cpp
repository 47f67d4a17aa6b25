#include "proxy/exchange/dispatcher.hpp"
#include "proxy/exchange/leg_gates.hpp"

// How a Dispatcher moves its request on: to on_failure, back from a detour, or to a reloaded route.
namespace retry_proxy {
namespace {

std::unique_ptr<Answer> answer_of(const config::FallbackResponse& response) {
  Reply reply = make_reply(response.status, "", response.body);
  for (const auto& header : response.headers) reply.head.fields.remove(header.name);
  for (const auto& [name, value] : response.headers) reply.head.fields.add(name, value);
  return std::make_unique<LocalAnswer>(std::move(reply));
}

}  // namespace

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
    run_.enter(with_fallback_gates(context_, context_.itinerary.fall_back(action.otherwise, now)), now);
  } else if (action.kind == Handover::command) {
    command_ = make_command_fallback(context_, *action.otherwise.stop, result_.last);
    command_->began = now;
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
    if (result_.last.response) fork_->other_answer = std::move(result_.last.response);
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
  context_.observer.on_command_end(context_.task.now() - command_->began);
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

}  // namespace retry_proxy
