#include "proxy/telemetry/observer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

void count_causes(const AttemptFacts& facts, RouteCounts& counts) {
  if (facts.stream_failed) {
    const char* fault = is_timeout(facts.fault) ? "timeout" : "cut";
    counts.stream_failures.add(facts.fault == Fault::none ? "error" : fault);
  }
  if (facts.fault == Fault::egress_denied) counts.egress_failures.add("denied");
  if (facts.fault == Fault::egress_failed) counts.egress_failures.add("failed");
}

}  // namespace

void Observer::on_route(std::string_view name, RouteCounters& counters) {
  record_.route = name;
  record_.stop.reset();
  counters_ = &counters;
}

void Observer::change_wait(Elapsed Waits::*cause, TimePoint now) {
  if (awaited_ != nullptr) {
    record_.after_attempts.*awaited_ += now - awaited_since_;
    count_wait(awaited_, now - awaited_since_);
  }
  awaited_ = cause;
  awaited_since_ = now;
}

void Observer::count_wait(Elapsed Waits::*cause, Elapsed time) {
  record_.waited.*cause += time;
  counters_->update([&](RouteCounts& counts) { counts.waited.*cause += time; });
}

void Observer::on_hold(const Hold& hold, TimePoint now) {
  static constexpr std::array causes{&Waits::hold, &Waits::quota, &Waits::queue};
  await(causes[static_cast<std::size_t>(hold.by)], now);
  // The upstream counts those that wait for a slot or a turn.
  gauge_.reset();
  if (hold.by == Hold::By::route) gauge_.emplace(*counters_, &RouteCounts::held);
}

void Observer::on_send(const Send& send, bool is_fallback, TimePoint now) {
  await(nullptr, now);
  gauge_.reset();
  if (!is_fallback) record_.attempts = send.number;
  if (record_.notes.size() == RequestRecord::most_notes) record_.notes.pop_back();
  AttemptNote& note = record_.notes.emplace_back();
  note.before = std::exchange(record_.after_attempts, {});
  note.began = now - record_.began;
  note.number = send.number;
  note.is_fallback = is_fallback;
  note.hedge = send.is_hedge;
  if (send.is_hedge) count(&RouteCounts::hedges);
}

AttemptNote& Observer::note_of(int number) {
  auto& notes = record_.notes;
  const auto found = std::ranges::find(notes.rbegin(), notes.rend(), number, &AttemptNote::number);
  return found != notes.rend() ? *found : notes.back();
}

void Observer::on_injection(const config::Injection& fault) {
  record_.has_injection = true;
  const char* failure = fault.status ? "status" : "error";
  counters_->update([&](RouteCounts& counts) {
    counts.faults_injected.add(fault.status || fault.error ? failure : "delay");
  });
}

void Observer::on_connection_wait(int number, Elapsed time) {
  AttemptNote& note = note_of(number);
  // The request was not waiting, as the hedge's rival was under way.
  if (note.hedge) return;
  note.before.queue += time;
  note.began += time;
  note.facts.took -= time;
  count_wait(&Waits::queue, time);
}

void Observer::on_attempt_end(int number, AttemptFacts&& facts, std::string_view label,
                              const Judgement& judgement) {
  AttemptNote& note = note_of(number);
  note.facts = std::move(facts);
  note.label = label;
  if (note.is_fallback) return;
  counters_->update([&](RouteCounts& counts) {
    counts.attempts.add(label);
    if (judgement.is_recovery) ++counts.recovered;
    if (note.hedge && !judgement.is_recovery && label == "success") ++counts.won_by_hedge;
    count_causes(note.facts, counts);
  });
  note.echo = judgement.is_echo;
  note.probe = judgement.excuse == Excuse::probe;
  note_retry(note, label, judgement);
}

void Observer::on_break(Fault fault, std::string_view label, const Judgement& judgement) {
  record_.notes.back().facts.fault = fault;
  record_.notes.back().label = label;
  note_retry(record_.notes.back(), label, judgement);
}

void Observer::note_retry(AttemptNote& note, std::string_view label, const Judgement& judgement) {
  if (!judgement.retry) return;
  // The wait after most excused attempts is part of a hold.
  const bool backs_off = !is_part_of_hold(judgement.excuse);
  counters_->update([&](RouteCounts& counts) {
    counts.retries.add(label);
    if (backs_off) counts.backoff.observe(judgement.retry->wait);
  });
  if (backs_off) note.wait = judgement.retry->wait;
  note.hinted = judgement.retry->hinted;
  gauge_.emplace(*counters_, &RouteCounts::backing_off);
}

void Observer::on_ending(const Deliver& ending, TimePoint now) {
  if (ending.stop) on_interruption(*ending.stop, false, now);
  if (!ending.skipped_fallback) return;
  record_.extras.edit().error = "on_failure was skipped: the upstream may have acted on the request";
  count(&RouteCounts::fallbacks_skipped);
}

void Observer::on_interruption(Stop reason, bool is_committed, TimePoint now) {
  await(nullptr, now);
  gauge_.reset();
  if (record_.stop) return;
  record_.stop = reason;
  if (!is_committed)
    counters_->update([reason](RouteCounts& counts) { counts.gave_up.add(name_of(reason)); });
}

void Observer::on_fail_over(FailOverCause cause) {
  static constexpr std::array<std::string_view, 4> names{"", "failure", "time", "detour"};
  if (cause == FailOverCause::none) return;
  record_.extras.edit().fail_over = names[static_cast<std::size_t>(cause)];
  counters_->update([this](RouteCounts& counts) { counts.fail_overs.add(record_.extras->fail_over); });
}

void Observer::on_going_back(std::string_view route, RouteCounters& counters) {
  on_route(route, counters);
  record_.extras.edit().fallback = {};
}

void Observer::on_fallback(Handover kind) {
  static constexpr std::array<std::string_view, 5> names{"", "response", "command", "upstream", "continue"};
  record_.extras.edit().fallback = names[static_cast<std::size_t>(kind)];
  counters_->update([this](RouteCounts& counts) { counts.fallbacks.add(record_.extras->fallback); });
}

void Observer::on_error(const std::string& why) {
  std::string& error = record_.extras.edit().error;
  error = error.empty() ? why : why + "; " + error;
  record_.failed = true;
}

void Observer::on_logged_header(std::string_view name, std::string_view value) {
  const auto is_it = [name](const config::Header& known) { return iequals(known.name, name); };
  if (std::ranges::none_of(record_.extras->response_headers, is_it))
    record_.extras.edit().response_headers.push_back({std::string(name), std::string(value)});
}

void Observer::on_commit(int status, TimePoint now) {
  await(nullptr, now);
  gauge_.reset();
  record_.status = status;
  record_.answered = now - record_.began;
}

void Observer::on_grpc_status(int status) {
  record_.grpc_status = status;
  counters_->update([status](RouteCounts& counts) { counts.grpc_calls.add(grpc_status_label(status)); });
}

void Observer::on_finish(TimePoint now, Timeout slower_than) {
  await(nullptr, now);
  gauge_.reset();
  // A tunnel lasts for as long as its client likes.
  if (slower_than)
    record_.is_slow = (record_.status == 101 ? record_.answered : now - record_.began) > *slower_than;
  counters_->update([&](RouteCounts& counts) {
    counts.requests.add(record_.status);
    counts.duration.observe(now - record_.began);
  });
}

void Observer::count(std::uint64_t RouteCounts::*counter) {
  counters_->update([counter](RouteCounts& counts) { ++(counts.*counter); });
}

}  // namespace retry_proxy
