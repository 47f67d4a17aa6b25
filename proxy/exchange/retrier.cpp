#include "proxy/exchange/retrier.hpp"

#include <algorithm>

#include "policies/credentials.hpp"
#include "proxy/upstream/shared_throttle.hpp"

namespace retry_proxy {

Retrier::Retrier(Context& context, const Route& route)
    : context_(context),
      route_(route),
      policy_(route.settings.retry),
      always_resendable_(may_always_resend(context.request, policy_, route.settings.upstream.get())),
      deadlines_(context.request, context.record.began, route.settings.timeouts, context.task.now()),
      run_(policy_, always_resendable_, deadlines_.for_waits()),
      gate_(route.circuit, context.task, {context.record.began, reinterpret_cast<std::uintptr_t>(this)}) {
  result_.outcome.reach = Reach::not_sent;
  if (route.throttle != nullptr)
    route.throttle->count_request(context.surroundings.worker, context.task.now());
}

Retrier::~Retrier() { cancel_attempts(); }

bool Retrier::poll() {
  const int attempts_before = context_.record.attempts;
  while (true) {
    const State before = state_;
    switch (state_) {
      case State::admitting: poll_admission(); break;
      case State::attempting: poll_attempts(); break;
      case State::waiting: poll_wait(); break;
      case State::over: return true;
    }
    if (state_ == before) return false;
    // Attempts that fail without touching the network must not keep the thread to themselves.
    if (state_ == State::admitting && context_.record.attempts > attempts_before) {
      context_.task.wake_later();
      return false;
    }
  }
}

void Retrier::poll_admission() {
  const Admission admission = gate_.admit(always_resendable_, failures_);
  if (admission.kind == Admission::Kind::held) return poll_hold();
  const bool has_waited = failures_ > 0 || held_since_ != never;
  if (has_waited && context_.client.confirm_presence() != Presence::present) return stop(Stop::client_gone);
  if (admission.kind == Admission::Kind::rejected) {
    result_.circuit_reopens_in = admission.retry_after;
    return stop(Stop::circuit_open);
  }
  gauge_.reset();
  result_.last.reset();
  state_ = State::attempting;
  start_attempt(false);
}

void Retrier::poll_hold() {
  Task& task = context_.task;
  if (held_since_ == never) {
    held_since_ = task.now();
    hold_ends_ = std::min(hold_ends_, held_since_ + route_.settings.circuit_breaker->max_hold);
    gauge_.emplace(route_.counters, &RouteCounts::held);
  }
  context_.body.read_ahead(task);
  if (context_.client.presence() != Presence::present) return stop(Stop::client_gone);
  if (task.reached_or_wake_at(std::min(hold_ends_, deadlines_.for_waits()))) return stop(Stop::circuit_open);
  // An answer at the SDK's own deadline would come too late to be heard, and the SDK would send again.
  if (deadlines_.sdk != never && gate_.open_until() > deadlines_.sdk) {
    result_.circuit_reopens_in = std::chrono::ceil<Duration>(gate_.open_until() - task.now());
    return stop(Stop::circuit_open);
  }
  const TimePoint drain_deadline = context_.surroundings.drain_deadline;
  if (task.reached_or_wake_at(drain_deadline) ||
      (drain_deadline != never && gate_.open_until() > drain_deadline)) {
    stop(Stop::draining);
  }
}

void Retrier::start_attempt(bool hedge) {
  const TimePoint now = context_.task.now();
  RequestRecord& record = context_.record;
  const Attempt::Plan plan{++record.attempts, always_resendable_, range_.empty() ? nullptr : &range_};
  if (record.notes.size() < RequestRecord::most_notes) record.notes.emplace_back();
  record.notes.back() = {.hedge = hedge};
  if (held_since_ != never) record.notes.back().held = now - std::exchange(held_since_, never);
  racing_.push_back(std::make_unique<Attempt>(
      context_, Destination{route_, *route_.settings.upstream, *route_.upstream}, plan));
  next_at_ = policy_.hedge ? now + policy_.hedge->after : never;
}

void Retrier::poll_attempts() {
  for (auto racer = racing_.begin(); racer != racing_.end();) {
    if (!(*racer)->poll_until(deadlines_.for_attempts())) {
      ++racer;
      continue;
    }
    std::unique_ptr<Attempt> attempt = std::move(*racer);
    racer = racing_.erase(racer);
    if (is_echo(*attempt)) attempt->take_as_echo();
    const Outcome& outcome = attempt->outcome();
    if (outcome.failed) context_.itinerary.note_failure(outcome);
    const bool is_decisive = attempt->has_response() && !outcome.retryable && !outcome.echo;
    if (is_decisive || racing_.empty()) return conclude(std::move(attempt));
    set_aside(*attempt);
  }
  hedge_when_due();
}

// A service that is still working on a key answers 409 to a repeat of it. A hedge can overtake its rival, so
// the repeat may even be the attempt that left first.
bool Retrier::is_echo(const Attempt& attempt) const {
  return attempt.is_conflict() &&
         (context_.itinerary.may_be_running() || std::ranges::any_of(racing_, &Attempt::is_in_flight)) &&
         context_.itinerary.has_key();
}

// A racer has failed while its rival may yet succeed. What the upstream told it still binds a later retry.
void Retrier::set_aside(const Attempt& attempt) {
  const Outcome& outcome = attempt.outcome();
  account_for(attempt, outcome.label);
  run_.count_raced_attempt();
  ++failures_;
  next_at_ = never;  // after a failure, more tries belong to the backoff
  rival_vetoed_ = rival_vetoed_ || outcome.vetoed;
  // Its echo may still be on the way.
  const bool may_have_run = outcome.reach == Reach::perhaps_processed || outcome.invited_back;
  if (may_have_run && !outcome.echo) context_.itinerary.note_unfinished();
  if (!outcome.hint) return;
  rival_hint_ends_ = std::max(rival_hint_ends_, context_.task.now() + *outcome.hint);
  if (!outcome.echo) report_to_circuit(attempt);
}

void Retrier::hedge_when_due() {
  if (next_at_ == never || !context_.body.is_wholly_recorded() || !context_.task.reached_or_wake_at(next_at_))
    return;
  next_at_ = never;
  const bool upstream_is_well = route_.circuit == nullptr || route_.circuit->is_calm();
  if (!run_.may_hedge(static_cast<int>(racing_.size())) || !upstream_is_well || needs_its_own_connection() ||
      context_.client.confirm_presence() != Presence::present || !throttle_allows()) {
    return;
  }
  route_.counters.update([](RouteCounts& counts) { ++counts.hedges; });
  start_attempt(true);
  context_.task.wake();
}

// On a second connection a client that signed in on the first is a stranger, and the 401 would win the race.
bool Retrier::needs_its_own_connection() const {
  const auto authorization = authorization_to_send(context_.request, *route_.settings.upstream);
  return !context_.request.upgrade.empty() || !context_.client.ties().empty() ||
         (authorization && signs_connection_in(*authorization));
}

void Retrier::conclude(std::unique_ptr<Attempt> attempt) {
  cancel_attempts();
  AttemptNote& note = account_for(*attempt, attempt->outcome().label);
  note.probe = report_to_circuit(*attempt);
  result_.outcome = attempt->outcome();
  result_.last = std::move(attempt);
  if (!result_.outcome.failed) {
    if (failures_ > 0 && range_.empty())
      route_.counters.update([](RouteCounts& counts) { ++counts.recovered; });
    state_ = State::over;
  } else if (result_.last->client_stalled()) {
    result_.outcome.retryable = false;
    stop(Stop::not_retryable);
  } else if (!result_.last->has_response() && context_.task.now() >= deadlines_.for_attempts()) {
    stop(Stop::deadline);
  } else {
    decide(note.probe, note);
  }
}

bool Retrier::report_to_circuit(const Attempt& attempt) {
  using Kind = AttemptReport::Kind;
  const Outcome& outcome = attempt.outcome();
  // One impatient or slow client must not open the circuit for all.
  const bool clients_doing = attempt.awaited_client() || context_.task.now() >= deadlines_.grpc;
  if (outcome.echo || (!attempt.has_response() && (clients_doing || !outcome.retryable)))
    return gate_.report({Kind::abandoned});
  if (!outcome.retryable) return gate_.report({Kind::success});
  AttemptReport report{Kind::failure};
  if (outcome.hint) {
    // Failed probes spend no attempts, so only this keeps short hints from setting a furious pace.
    const Duration least = run_.doubts(*outcome.hint) ? holding_circuit_defaults.timeout : Duration{0};
    report.hint = std::min(std::max(*outcome.hint, least), policy_.backoff.max_delay);
  }
  return gate_.report(report);
}

void Retrier::decide(bool was_probe, AttemptNote& note) {
  ++failures_;
  Outcome& outcome = result_.outcome;
  outcome.vetoed = outcome.vetoed || rival_vetoed_;
  if (const TimePoint now = context_.task.now(); rival_hint_ends_ > now) {
    outcome.hint =
        std::max(outcome.hint.value_or(Duration{0}), std::chrono::ceil<Duration>(rival_hint_ends_ - now));
  }
  const Circumstances circumstances{
      .now = context_.task.loop().exact_now(),
      .body_replayable = context_.body.can_resend(result_.outcome.reach != Reach::not_sent),
      .client_present = context_.client.presence() == Presence::present,
      .drain_deadline = context_.surroundings.drain_deadline,
      .probe = was_probe,
      .throttle_allows = [this] { return throttle_allows(); }};
  const Decision decision = run_.after_failure(result_.outcome, circumstances, context_.surroundings.random);
  if (decision.stop) return stop(*decision.stop);

  route_.counters.update([&](RouteCounts& counts) {
    counts.retries.add(result_.outcome.label);
    if (!was_probe) counts.backoff.observe(decision.wait);
  });
  if (!was_probe) {
    note.wait = decision.wait;
    note.hinted = decision.hinted;
    hold_ends_ = never;
  }
  // Kept, it is the answer if the wait is cut short.
  if (result_.last && !result_.last->is_cheap_to_keep()) result_.last.reset();
  next_at_ = circumstances.now + decision.wait;
  gauge_.emplace(route_.counters, &RouteCounts::backing_off);
  state_ = State::waiting;
}

void Retrier::poll_wait() {
  context_.body.read_ahead(context_.task);
  if (context_.client.presence() != Presence::present) return stop(Stop::client_gone);
  if (next_at_ > context_.surroundings.drain_deadline) return stop(Stop::draining);
  if (context_.task.reached_or_wake_at(next_at_)) state_ = State::admitting;
}

void Retrier::resume(const Failure& failure, Fields range) {
  range_ = std::move(range);
  // The deadlines are for the response's head, which the client has.
  deadlines_.route = deadlines_.grpc = deadlines_.sdk = never;
  run_.lift_deadline();
  result_ = {.outcome = assess(policy_, {.fault = failure.fault}, {})};
  AttemptNote& note = context_.record.notes.back();
  note.fault = failure.fault;
  decide(false, note);
}

void Retrier::stop(Stop reason) {
  gate_.leave();
  gauge_.reset();
  result_.stop = reason;
  route_.counters.update([reason](RouteCounts& counts) { counts.gave_up.add(name_of(reason)); });
  state_ = State::over;
}

void Retrier::cancel_attempts() {
  for (const auto& attempt : racing_) {
    account_for(*attempt, "cancelled");
    run_.count_raced_attempt();
  }
  racing_.clear();
}

AttemptNote& Retrier::account_for(const Attempt& attempt, std::string_view outcome) {
  route_.counters.update([outcome](RouteCounts& counts) { counts.attempts.add(outcome); });
  auto& notes = context_.record.notes;
  AttemptNote& note = notes[std::min<std::size_t>(attempt.number(), notes.size()) - 1];
  attempt.fill_in(note);
  return note;
}

bool Retrier::can_send_again() const {
  return context_.task.now() < deadlines_.grpc &&
         context_.body.can_resend(result_.outcome.reach != Reach::not_sent);
}

bool Retrier::throttle_allows() const {
  return route_.throttle == nullptr || route_.throttle->try_retry(context_.task.now());
}

}  // namespace retry_proxy
