#include "policies/retry/fail_over.hpp"

#include <utility>

#include "policies/admission/target.hpp"
#include "policies/grpc_status.hpp"

namespace retry_proxy {
namespace {

// The HTTP status that says the same of an upstream as a gRPC one.
int http_status_of(const AttemptEnd& end) {
  if (end.grpc_status == 0) return end.status;
  const std::string_view name = grpc_status_name(end.grpc_status);
  if (name == "unauthenticated") return 401;
  if (name == "permission_denied" || name == "invalid_argument") return 400;
  return name == "internal" || name == "unknown" || name == "deadline_exceeded" ? 500 : 404;
}

// Gives nothing for a failure such as a 404, which is about the request alone. To send others round the
// upstream for that would give them the wrong answer.
std::optional<Setback> setback_of(const Outcome& outcome, int status, const Caller& who) {
  using enum Breadth;
  if (outcome.reach == Reach::not_sent) return Setback{route, route};
  // As with a pause, a caller without credentials is at first taken to be refused only there.
  if (outcome.label == "rate_limit" || status == 401 || status == 402)
    return Setback{who.scope == who.id ? caller : kind_of_request, caller};
  if (status == 0 || status == 500 || outcome.label != "other") return Setback{kind_of_request, route};
  // Some providers report an empty or closed account with these.
  if (status == 200 || status == 400 || status == 403) return Setback{kind_of_request, kind_of_request};
  return std::nullopt;
}

}  // namespace

FailOver::FailOver(const Leg& leg, TimePoint now) : waits_from_(now) { follow(leg); }

void FailOver::follow(const Leg& leg) {
  detours_ = leg.target != nullptr ? &leg.target->detours() : nullptr;
  asker_ = {leg.caller, leg.kind};
  after_ = leg.policy->fail_over_after;
  longest_hint_ = leg.policy->backoff.max_delay;
  repeat_ = leg.has_key ? Repeat::known_by_key : Repeat::harmful;
  if (leg.is_harmless) repeat_ = Repeat::harmless;
}

bool FailOver::arrive() {
  return !std::exchange(has_arrived_, true) && detours_ != nullptr && !detours_->is_calm();
}

void FailOver::on_race_begin(TimePoint now) {
  race_began_ = now;
  if (detours_ != nullptr) detours_->note_attempt(asker_, now);
}

void FailOver::on_attempt_end(const AttemptEnd& end, const Outcome& outcome, TimePoint now) {
  failures_ += outcome.failed ? 1 : 0;
  last_setback_.reset();
  // Without fail_over_after, a failure that is retried neither opens a detour nor ends one.
  if (detours_ == nullptr || (outcome.retryable && !outcome.fails_over && !after_)) return;
  if (outcome.retryable || outcome.fails_over)
    last_setback_ = setback_of(outcome, http_status_of(end), asker_.caller);
  if (!last_setback_) {
    if (end.status != 0) detours_->note_answer(asker_, now);
    return;
  }
  last_setback_->is_refusal = outcome.reach != Reach::perhaps_processed;
  last_setback_->took = std::chrono::floor<Duration>(now - race_began_);
  last_setback_->hint = std::min(outcome.hint.value_or(Duration{0}), longest_hint_);
  detours_->note_failure(asker_, *last_setback_, now);
}

void FailOver::on_giving_up(Handover alternative, TimePoint now) {
  if (detours_ == nullptr || way_ != Detours::Way::usual) return;
  GivingUp giving_up;
  // Nobody comes back from a made-up answer, so one request that always fails must not bring it on others.
  const bool is_stand_in = alternative == Handover::response || alternative == Handover::command;
  if (last_setback_ && is_stand_in && !last_setback_->is_refusal) {
    giving_up.discounted = failures_ - 1;
  } else if (last_setback_ && (failures_ > 1 || last_setback_->hint > Duration{0})) {
    giving_up.conclusive_for = last_setback_->certain_for;
  }
  detours_->note_giving_up(asker_, giving_up, now);
}

TimePoint FailOver::come_back(TimePoint now) {
  way_ = Detours::Way::usual;
  waits_from_ = now;
  return std::exchange(next_attempt_, never);
}

}  // namespace retry_proxy
