#include "proxy/telemetry/observer.hpp"

#include <algorithm>
#include <array>
#include <utility>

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

void Observer::on_hold(const Hold& hold, TimePoint now) {
  held_since_ = std::min(held_since_, now);
  // The upstream counts those that wait for a slot or a turn.
  gauge_.reset();
  if (!hold.is_at_upstream) gauge_.emplace(*counters_, &RouteCounts::held);
}

void Observer::on_send(const Send& send, TimePoint now) {
  gauge_.reset();
  record_.attempts = send.number;
  if (record_.notes.size() < RequestRecord::most_notes) record_.notes.emplace_back();
  record_.notes.back() = {.hedge = send.is_hedge};
  if (held_since_ != never) record_.notes.back().held = now - std::exchange(held_since_, never);
  if (send.is_hedge) count(&RouteCounts::hedges);
}

void Observer::on_attempt_end(int number, const AttemptFacts& facts, std::string_view label,
                              const Judgement& judgement) {
  counters_->update([&](RouteCounts& counts) {
    counts.attempts.add(label);
    if (judgement.is_recovery) ++counts.recovered;
    count_causes(facts, counts);
  });
  AttemptNote& note = record_.notes[std::min<std::size_t>(number, record_.notes.size()) - 1];
  note.facts = facts;
  note.echo = judgement.is_echo;
  note.probe = judgement.excuse == Excuse::probe;
  note_retry(note, label, judgement);
}

void Observer::on_break(Fault fault, std::string_view label, const Judgement& judgement) {
  record_.notes.back().facts.fault = fault;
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

void Observer::on_ending(const Deliver& ending) {
  if (ending.stop) on_interruption(*ending.stop, false);
  if (!ending.skipped_fallback) return;
  record_.error = "on_failure was skipped: the upstream may have acted on the request";
  count(&RouteCounts::fallbacks_skipped);
}

void Observer::on_interruption(Stop reason, bool is_committed) {
  gauge_.reset();
  held_since_ = never;
  if (record_.stop) return;
  record_.stop = reason;
  if (!is_committed)
    counters_->update([reason](RouteCounts& counts) { counts.gave_up.add(name_of(reason)); });
}

void Observer::on_fail_over(FailOverCause cause) {
  static constexpr std::array<std::string_view, 4> names{"", "failure", "time", "detour"};
  if (cause == FailOverCause::none) return;
  record_.fail_over = names[static_cast<std::size_t>(cause)];
  counters_->update([this](RouteCounts& counts) { counts.fail_overs.add(record_.fail_over); });
}

void Observer::on_going_back(std::string_view route, RouteCounters& counters) {
  on_route(route, counters);
  record_.fallback = {};
}

void Observer::on_fallback(Handover kind) {
  static constexpr std::array<std::string_view, 5> names{"", "response", "command", "upstream", "continue"};
  record_.fallback = names[static_cast<std::size_t>(kind)];
  counters_->update([this](RouteCounts& counts) { counts.fallbacks.add(record_.fallback); });
}

void Observer::on_error(const std::string& why) {
  record_.error = record_.error.empty() ? why : why + "; " + record_.error;
  record_.failed = true;
}

void Observer::on_finish(TimePoint now) {
  gauge_.reset();
  counters_->update([&](RouteCounts& counts) {
    counts.requests.add(record_.status);
    counts.duration.observe(now - record_.began);
  });
}

void Observer::count(std::uint64_t RouteCounts::*counter) {
  counters_->update([counter](RouteCounts& counts) { ++(counts.*counter); });
}

}  // namespace retry_proxy
