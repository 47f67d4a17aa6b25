#include "policies/retry/fail_over.hpp"

#include <utility>

#include "policies/admission/target.hpp"

namespace retry_proxy {
namespace {

// Gives nothing for a failure such as a 404, which is about the request alone. To send others round the
// upstream for that would give them the wrong answer.
std::optional<Setback> setback_of(const Outcome& outcome, int status, const Caller& asker) {
  using enum Breadth;
  if (outcome.reach == Reach::not_sent) return Setback{route, route};
  // As with a pause, a caller without credentials is at first taken to be refused only there.
  if (outcome.label == "rate_limit" || status == 401 || status == 402)
    return Setback{asker.scope == asker.id ? caller : kind_of_request, caller};
  if (status == 0 || outcome.label != "other") return Setback{kind_of_request, route};
  // Some providers report an empty or closed account with these.
  if (status == 400 || status == 403) return Setback{kind_of_request, kind_of_request};
  return std::nullopt;
}

}  // namespace

FailOver::FailOver(const Leg& leg, TimePoint now) : waits_from_(now) { follow(leg); }

void FailOver::follow(const Leg& leg) {
  detours_ = leg.target != nullptr ? &leg.target->detours() : nullptr;
  traveller_ = {leg.caller, leg.kind};
  after_ = leg.policy->fail_over_after;
  longest_hint_ = leg.policy->backoff.max_delay;
  is_harmless_ = leg.is_harmless;
}

bool FailOver::must_ask_the_way() {
  return !std::exchange(has_arrived_, true) && detours_ != nullptr && !detours_->is_calm();
}

bool FailOver::takes_detour(TimePoint now) {
  way_ = detours_->way_for(traveller_, is_harmless_, now);
  return took_detour();
}

void FailOver::on_race_begin(TimePoint now) {
  race_began_ = now;
  if (detours_ != nullptr) detours_->note_attempt(traveller_, now);
}

void FailOver::on_attempt_end(const Outcome& outcome, int status, TimePoint now) {
  if (detours_ == nullptr) return;
  // Each key learns from the failures that it deals with.
  if (outcome.retryable && !outcome.fails_over && !after_) return;
  auto setback =
      outcome.retryable || outcome.fails_over ? setback_of(outcome, status, traveller_.caller) : std::nullopt;
  is_enough_for_.reset();
  if (!setback) return status != 0 ? detours_->note_answer(traveller_, now) : void();
  setback->is_refusal = outcome.reach != Reach::perhaps_processed;
  setback->took = std::chrono::floor<Duration>(now - race_began_);
  setback->hint = std::min(outcome.hint.value_or(Duration{0}), longest_hint_);
  if (std::exchange(has_failed_, true) || setback->hint > Duration{0}) is_enough_for_ = setback->surely;
  detours_->note_failure(traveller_, *setback, now);
}

void FailOver::on_giving_up(TimePoint now) {
  if (detours_ == nullptr || way_ != Detours::Way::usual) return;
  detours_->note_giving_up(traveller_, is_enough_for_, now);
}

void FailOver::on_alternative_failure(TimePoint now) {
  if (detours_ != nullptr) detours_->hasten_trial(traveller_, now);
}

}  // namespace retry_proxy
