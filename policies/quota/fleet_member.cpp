#include "policies/quota/fleet_member.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

// A member that is busy may miss a round or two, and keeps its share meanwhile.
constexpr std::int64_t rounds_remembered = 5;

template <class Part>
std::map<std::uint64_t, std::shared_ptr<Part>> by_hash(const FleetMember::Named<Part>& parts) {
  std::map<std::uint64_t, std::shared_ptr<Part>> hashed;
  for (const auto& [name, part] : parts) hashed.emplace(std::hash<std::string>{}(name), part);
  return hashed;
}

}  // namespace

FleetMember::FleetMember(std::uint64_t id) : id_(id) {}

void FleetMember::leave(TimePoint now) { share({}, {}, now); }

void FleetMember::share(const Named<Quotas>& quotas, const Named<Target>& holding_targets, TimePoint now) {
  const auto before = std::exchange(quotas_, by_hash(quotas));
  targets_ = by_hash(holding_targets);
  const auto allot_unless_in = [now](const auto& parts, const auto& others,
                                     const std::optional<Allotment>& part) {
    for (const auto& [hash, changed] : parts) {
      if (const auto found = others.find(hash); found == others.end() || found->second != changed)
        changed->change_all(now, [&](Pacers& pacers) { pacers.allot_by_default(part, true, now); });
    }
  };
  allot_unless_in(before, quotas_, std::nullopt);
  allot_unless_in(quotas_, before, even_);
}

std::string FleetMember::write(const FleetRound& round, TimePoint now) {
  Bulletin bulletin{id_};
  for (const auto& [upstream, quotas] : quotas_) {
    std::vector<std::pair<Scope, CallerNews>> told;
    quotas->change_all(now, [&](Pacers& pacers) {
      told = pacers.tell(FleetRound::length, Bulletin::most_entries - bulletin.callers.size(), now);
    });
    for (const auto& [caller, news] : told)
      bulletin.callers.push_back({upstream, caller, news, phase_after({upstream, caller}, round)});
  }
  for (const auto& [route, target] : targets_) {
    for (const auto& [scope, until] : target->own_pauses(now)) {
      if (bulletin.pauses.size() < Bulletin::most_entries) bulletin.pauses.push_back({route, scope, until});
    }
  }
  return encode(bulletin, round.begins);
}

std::optional<double> FleetMember::phase_after(const CallerKey& key, const FleetRound& round) const {
  const auto found = allotments_.find(key);
  if (found == allotments_.end() || !found->second.rate) return std::nullopt;
  const Allotment& last = found->second;
  return last.phase + *last.rate * Seconds(FleetRound::length * (round.number + 1) - last.store_time).count();
}

void FleetMember::read(const FleetRound& round, std::span<const std::string_view> bulletins, TimePoint now) {
  for (const std::string_view bytes : bulletins) {
    if (auto bulletin = decode(bytes, round.begins)) {
      Member& member = members_[bulletin->member];
      member = {round.number, std::move(*bulletin)};
    }
  }
  // The others come back from an outage one by one, and are still using their parts meanwhile.
  if (even_.is_blind) {
    for (auto& [id, member] : members_) member.round = round.number + rounds_remembered;
  }
  members_[id_].round = round.number;
  std::erase_if(members_, [&](const auto& entry) {
    return std::abs(round.number - entry.second.round) > rounds_remembered;
  });
  divide_all(round, now);
  for (auto& [id, member] : members_) {
    if (id != id_) take_pauses(member.bulletin, now);
    // What it wants still holds in the next round, but what it did must not be counted again.
    member.bulletin.pauses.clear();
    for (Bulletin::CallerEntry& entry : member.bulletin.callers) {
      entry.news.sent = 0;
      entry.news.refused_at = at_once;
      entry.phase.reset();
    }
  }
}

void FleetMember::divide_all(const FleetRound& round, TimePoint now) {
  const auto count = static_cast<double>(members_.size());
  const auto rank = static_cast<std::size_t>(std::distance(members_.begin(), members_.find(id_)));
  const Allotment before = std::exchange(even_, {.begins = round.begins + FleetRound::length,
                                                 .from = static_cast<double>(rank) / count,
                                                 .to = static_cast<double>(rank + 1) / count,
                                                 .store_time = FleetRound::length * (round.number + 1),
                                                 .members = members_.size(),
                                                 .rank = rank,
                                                 .is_sole = members_.size() == 1});
  const bool has_changed = before.is_blind || before.members != even_.members || before.rank != rank;
  for (const auto& [upstream, quotas] : quotas_)
    quotas->change_all(now, [&](Pacers& pacers) { pacers.allot_by_default(even_, has_changed, now); });

  std::map<CallerKey, std::vector<Demand>> demands;
  for (const auto& [key, allotment] : allotments_) demands[key];
  std::size_t poster = 0;
  for (const auto& [id, member] : members_) {
    for (const Bulletin::CallerEntry& entry : member.bulletin.callers)
      demands[{entry.upstream, entry.caller}].push_back({poster, &entry});
    ++poster;
  }
  allotments_.clear();
  for (const auto& [key, of_caller] : demands) allot(key, of_caller, now);
}

void FleetMember::allot(const CallerKey& key, std::span<const Demand> demands, TimePoint now) {
  const auto quotas = quotas_.find(key.first);
  if (quotas == quotas_.end()) return;
  const Allotment allotment =
      demands.empty() ? even_ : allotments_[key] = divide(demands, even_, FleetRound::length);
  quotas->second->change_pacer(key.second, now, [&](Pacer& pacer) {
    pacer.allot(allotment, now);
    std::vector<CallerNews> others;
    for (const auto& [rank, entry] : demands) {
      if (rank != even_.rank) others.push_back(entry->news);
    }
    pacer.hear(others, FleetRound::length, now);
  });
}

void FleetMember::take_pauses(const Bulletin& bulletin, TimePoint now) {
  for (const auto& [route, scope, until] : bulletin.pauses) {
    if (const auto target = targets_.find(route); target != targets_.end() && until > now)
      target->second->adopt_pause(scope, until, now);
  }
}

void FleetMember::on_store_lost(TimePoint now) {
  if (even_.is_blind) return;
  even_ = without_store(even_, now);
  for (const auto& [upstream, quotas] : quotas_)
    quotas->change_all(now, [&](Pacers& pacers) { pacers.allot_by_default(even_, true, now); });
  for (auto& [key, allotment] : allotments_) {
    const Allotment last = allotment = without_store(allotment, now);
    if (const auto quotas = quotas_.find(key.first); quotas != quotas_.end())
      quotas->second->change_pacer(key.second, now, [&](Pacer& pacer) { pacer.allot(last, now); });
  }
}

}  // namespace retry_proxy
