#include "policies/admission/hint_pauses.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

// An entry outlasts its pause, and the last request that it made wait, so that it can pace their return.
constexpr Duration linger{2'000};

}  // namespace

bool HintPauses::configure(const Protections& settings, const Moment&) {
  if (settings.circuit && settings.circuit->hold) {
    patience_ = patience_of(*settings.circuit);
    return true;
  }
  entries_.clear();
  expiries_.clear();
  unserved_until_ = at_once;
  return false;
}

void HintPauses::note_served(const Caller& caller) {
  if (!was_served(caller)) served_[caller.id % served_.size()].store(caller.id, std::memory_order_relaxed);
}

bool HintPauses::was_served(const Caller& caller) const {
  return served_[caller.id % served_.size()].load(std::memory_order_relaxed) == caller.id;
}

std::size_t HintPauses::count_in_force(TimePoint now) const {
  return std::ranges::count_if(
      entries_, [now](const auto& entry) { return entry.second.pause && now < entry.second.pause->until(); });
}

std::vector<std::pair<Scope, TimePoint>> HintPauses::own_pauses(TimePoint now) const {
  std::vector<std::pair<Scope, TimePoint>> pauses;
  for (const auto& [scope, entry] : entries_) {
    if (entry.pause && now < entry.pause->own_until()) pauses.emplace_back(scope, entry.pause->own_until());
  }
  return pauses;
}

void HintPauses::adopt(Scope scope, TimePoint until, const Moment& moment) {
  Entry& entry = keep(scope, until);
  if (!entry.pause) entry.pause.emplace();
  entry.pause->adopt(until, moment);
}

Turn HintPauses::turn_of(const Applicant& applicant, TimePoint now) {
  for (const Scope scope : applicant.caller.scopes()) {
    Entry* const entry = find(scope);
    if (entry == nullptr) continue;
    Turn turn;
    if (scope == applicant.caller.scope && entry->pause) turn = {entry->pause->turn(now), scope};
    if (scope != applicant.caller.scope && entry->widening)
      turn = entry->widening->turn_of(applicant, scope, now);
    if (turn.at > now) return turn;
  }
  return {};
}

TimePoint HintPauses::shut_until(const Applicant& applicant) const {
  const auto found = entries_.find(applicant.caller.scope);
  return found != entries_.end() && found->second.pause ? found->second.pause->until() : at_once;
}

void HintPauses::on_time(const Moment& moment) {
  while (!expiries_.empty() && (expiries_.begin()->first <= moment.now || entries_.size() > most_scopes))
    entries_.erase(expiries_.extract(expiries_.begin()).value().second);
}

void HintPauses::on_pass(const Pass& pass, bool has_waited) {
  std::optional<Scope> narrower;
  for (const Scope scope : pass.applicant.caller.scopes()) {
    Entry* const entry = narrower != scope ? find(scope) : nullptr;
    if (entry != nullptr && !narrower && entry->pause) entry->pause->on_pass(pass);
    if (entry != nullptr && narrower && entry->widening) entry->widening->on_pass(pass);
    if (entry != nullptr && has_waited) keep(scope, pass.issued);
    narrower = scope;
  }
}

Excuse HintPauses::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  const Caller& caller = pass.applicant.caller;
  const TimePoint until = moment.now + report.hint;
  if (report.succeeded() && pass.tick > last_hint_) unserved_until_ = at_once;
  if (report.has_hint()) {
    unserved_until_ = std::max(unserved_until_, until);
    last_hint_ = moment.tick;
  }

  const auto tell_group = [&](Scope group, Scope member, std::size_t tolerated, bool is_evidence) {
    if (group == member) return;
    Entry* const entry = report.has_hint() && is_evidence ? &keep(group, until) : find(group);
    if (entry == nullptr) return;
    if (!entry->widening) entry->widening.emplace(tolerated);
    entry->widening->on_report(pass, report, is_evidence ? std::optional(member) : std::nullopt, moment);
  };
  tell_group(caller.id, caller.scope, 0, true);
  // One caller over its quota is everyday news. So are any number of unknown keys, which anybody can make up.
  tell_group(whole_route, caller.id, 1, !report.is_rate_limit || was_served(caller));

  Entry* const own = report.has_hint() ? &keep(caller.scope, until) : find(caller.scope);
  if (own == nullptr) return Excuse::none;
  if (!own->pause) own->pause.emplace();
  return own->pause->on_report(pass, report, moment.now);
}

HintPauses::Entry* HintPauses::find(Scope scope) {
  const auto found = entries_.find(scope);
  return found == entries_.end() ? nullptr : &found->second;
}

HintPauses::Entry& HintPauses::keep(Scope scope, TimePoint until) {
  Entry& entry = entries_[scope];
  expiries_.erase({entry.expires, scope});
  entry.expires = std::max(entry.expires, until + linger);
  expiries_.emplace(entry.expires, scope);
  return entry;
}

}  // namespace retry_proxy
