#include "policies/admission/detours.hpp"

#include <boost/container_hash/hash.hpp>

namespace retry_proxy {
namespace {

constexpr int telling_streak = 3;
// An upstream that always fails a share of its requests has such streaks by chance, and needs longer ones.
constexpr double chance_of_false_detour = 1e-6;
// Trials are as far apart as a failure takes, so that few requests wait on an upstream that hangs.
constexpr Duration shortest_trial_gap{1'000};
constexpr Duration longest_trial_gap{10'000};
// A request that a failure would strand, or one that is not first in line, waits this much longer to be a
// trial.
constexpr Duration second_choice_delay{4'000};
constexpr Duration record_lifetime{60'000};
constexpr Duration sweep_gap{1'000};

constexpr std::array breadths{Breadth::kind_of_request, Breadth::caller, Breadth::route};

}  // namespace

void Detours::Record::end_streak(TimePoint now) {
  usual_failures.add(streak, 1, now);
  streak = 0;
  attempts = failures = 0;
  has_detour = false;
}

void Detours::Record::put_off_trials(TimePoint until) {
  next_trial = until;
  next_spare_trial = until + second_choice_delay;
}

bool Detours::Record::is_regular_trial_due(bool is_harmless, TimePoint now) const {
  return now >= next_trial + (is_harmless || only_refuses ? Duration{0} : second_choice_delay);
}

bool Detours::Record::shows_outage(int least_streak, TimePoint now) const {
  return streak >= least_streak && 4 * failures >= 3 * attempts &&
         std::pow(usual_failures.at(now), streak) < chance_of_false_detour;
}

Detours::Keys Detours::keys_of(const Asker& asker) {
  const auto key = [](Breadth breadth, Scope caller, RequestKind kind) {
    return boost::hash_value(std::array<Scope, 3>{static_cast<Scope>(breadth), caller, kind});
  };
  return {key(Breadth::kind_of_request, asker.caller.id, asker.kind),
          key(Breadth::caller, asker.caller.id, 0), key(Breadth::route, whole_route, 0)};
}

Detours::Record* Detours::find(Scope key) {
  const auto found = records_.find(key);
  return found != records_.end() ? &found->second : nullptr;
}

template <class Change>
void Detours::amend(const Asker& asker, TimePoint now, Change change) {
  if (is_calm()) return;
  const Keys keys = keys_of(asker);
  const std::lock_guard lock(mutex_);
  forget_old(now);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (Record* record = find(keys[i])) change(*record, breadths[i]);
  }
}

void Detours::forget_old(TimePoint now) {
  if (now < next_sweep_) return;
  next_sweep_ = now + sweep_gap;
  std::erase_if(records_,
                [now](const auto& entry) { return entry.second.next_trial + record_lifetime < now; });
  is_calm_ = records_.empty();
}

Detours::Way Detours::choose_way(const Asker& asker, Repeat repeat, TimePoint now) {
  const bool is_harmless = repeat == Repeat::harmless;
  const Keys keys = keys_of(asker);
  const std::lock_guard lock(mutex_);
  forget_old(now);
  std::array<Record*, 3> detours{};
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Record* const record = find(keys[i]);
    if (record == nullptr || !record->has_detour) continue;
    // Its client may be resending one of the very requests that failed, and may have run.
    if (repeat == Repeat::known_by_key && !record->only_refuses) continue;
    const bool is_spare_due = keys[0] != record->kind_of_last_trial && now >= record->next_spare_trial;
    if (!record->is_regular_trial_due(is_harmless, now) && !is_spare_due) return Way::detour;
    detours[i] = record;
  }
  Way way = Way::usual;
  for (Record* record : detours) {
    if (record == nullptr) continue;
    if (!is_harmless || !record->is_regular_trial_due(true, now))
      record->put_off_trials(now + record->trial_gap);
    record->next_trial = now + record->trial_gap;
    record->kind_of_last_trial = keys[0];
    way = Way::trial;
  }
  return way;
}

void Detours::note_attempt(const Asker& asker, TimePoint now) {
  amend(asker, now, [](Record& record, Breadth) { record.attempts += record.streak > 0 ? 1 : 0; });
}

void Detours::note_failure(const Asker& asker, const Setback& setback, TimePoint now) {
  const Keys keys = keys_of(asker);
  const std::lock_guard lock(mutex_);
  forget_old(now);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Breadth breadth = breadths[i];
    Record* record = find(keys[i]);
    // An upstream that tells one caller that its account is empty is up for the others.
    if (breadth > setback.possible_for) {
      if (record != nullptr) record->end_streak(now);
      continue;
    }
    if (record == nullptr && records_.size() >= most_sets && breadth != Breadth::route) continue;
    if (record == nullptr) record = &records_[keys[i]];
    const bool is_sure = breadth <= setback.certain_for;
    const Scope narrower = keys[i == 0 ? 0 : i - 1];
    const bool is_another = std::exchange(record->last_to_fail, narrower) != narrower;
    if (is_sure || is_another || record->streak == 0) record->streak = std::min(record->streak + 1, 1'000);
    ++record->failures;
    record->only_refuses = setback.is_refusal;
    record->trial_gap = std::clamp(setback.took, shortest_trial_gap, longest_trial_gap);
    // A hint is about the request that got it, and must not keep a wider set away for long.
    const bool is_hinted = is_sure && setback.hint > Duration{0};
    if (is_hinted) {
      record->put_off_trials(now + setback.hint);
    } else if (!record->has_detour) {
      record->put_off_trials(now + record->trial_gap);
    }
  }
  is_calm_ = records_.empty();
}

void Detours::note_answer(const Asker& asker, TimePoint now) {
  amend(asker, now, [now](Record& record, Breadth) { record.end_streak(now); });
}

void Detours::note_giving_up(const Asker& asker, const GivingUp& giving_up, TimePoint now) {
  amend(asker, now, [&](Record& record, Breadth breadth) {
    const bool is_conclusive = giving_up.conclusive_for && breadth <= *giving_up.conclusive_for;
    const int discounted = breadth == Breadth::kind_of_request ? giving_up.discounted : 0;
    if (record.shows_outage(is_conclusive ? 1 : telling_streak + discounted, now)) record.has_detour = true;
  });
}

}  // namespace retry_proxy
