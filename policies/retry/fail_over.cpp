#include "policies/retry/fail_over.hpp"

#include <utility>

#include "policies/admission/target.hpp"

namespace retry_proxy {
namespace {

// Gives nothing for a failure such as a 404, which is about the request alone. To send others round the
// upstream for that would give them the wrong answer.
std::optional<Setback> setback_of(const Outcome& outcome, int status, const Caller& who) {
  using enum Breadth;
  if (outcome.reach == Reach::not_sent) return Setback{route, route};
  // As with a pause, a caller without credentials is at first taken to be refused only there.
  if (outcome.label == "rate_limit" || status == 401 || status == 402)
    return Setback{who.scope == who.id ? caller : kind_of_request, caller};
  if (status == 0 || outcome.label != "other") return Setback{kind_of_request, route};
  // Some providers report an empty or closed account with these.
  if (status == 400 || status == 403) return Setback{kind_of_request, kind_of_request};
  return std::nullopt;
}

}  // namespace

FailOver::FailOver(const Leg& leg, TimePoint now) : waits_from_(now) { follow(leg); }

void FailOver::follow(const Leg& leg) {
  detours_ = leg.target != nullptr ? &leg.target->detours() : nullptr;
  asker_ = {leg.caller, leg.kind};
  after_ = leg.policy->fail_over_after;
  longest_hint_ = leg.policy->backoff.max_delay;
  is_harmless_ = leg.is_harmless;
}

bool FailOver::arrive() {
  return !std::exchange(has_arrived_, true) && detours_ != nullptr && !detours_->is_calm();
}

void FailOver::on_race_begin(TimePoint now) {
  race_began_ = now;
  if (detours_ != nullptr) detours_->note_attempt(asker_, now);
}

void FailOver::on_attempt_end(const Outcome& outcome, int status, TimePoint now) {
  if (detours_ == nullptr) return;
  // Without fail_over_after, a failure that is retried neither opens a detour nor ends one.
  if (outcome.retryable && !outcome.fails_over && !after_) return;
  auto setback =
      outcome.retryable || outcome.fails_over ? setback_of(outcome, status, asker_.caller) : std::nullopt;
  conclusive_for_.reset();
  if (!setback) {
    if (status != 0) detours_->note_answer(asker_, now);
    return;
  }
  setback->is_refusal = outcome.reach != Reach::perhaps_processed;
  setback->took = std::chrono::floor<Duration>(now - race_began_);
  setback->hint = std::min(outcome.hint.value_or(Duration{0}), longest_hint_);
  if (std::exchange(has_failed_, true) || setback->hint > Duration{0}) conclusive_for_ = setback->certain_for;
  detours_->note_failure(asker_, *setback, now);
}

void FailOver::on_giving_up(TimePoint now) {
  if (detours_ == nullptr || way_ != Detours::Way::usual) return;
  detours_->note_giving_up(asker_, conclusive_for_, now);
}

void FailOver::on_alternative_failure(TimePoint now) {
  if (detours_ != nullptr) detours_->hasten_trial(asker_, now);
}

}  // namespace retry_proxy
