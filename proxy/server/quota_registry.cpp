#include "proxy/server/quota_registry.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "config/quota_key.hpp"

namespace retry_proxy {
namespace {

// The upstreams of a configuration that share one Quotas.
struct Sharers {
  config::QuotaKey key;
  RateLimitSettings settings;
  std::vector<std::shared_ptr<Quotas>*> uses;

  std::string addresses() const { return fmt::to_string(fmt::join(key.addresses, " ")); }
  std::string full_name() const { return addresses() + '\n' + key.terms; }
  // The second key names an object: one that these routes have, if any.
  Keys keys() const {
    Keys all{full_name(), ""};
    for (const auto* use : uses) {
      if (*use && all.back().empty()) all.back() = fmt::format("{}", fmt::ptr(*use));
    }
    all.insert(all.end(), key.addresses.begin(), key.addresses.end());
    return all;
  }
};

std::vector<Sharers> find_sharers(std::span<RouteState> states) {
  std::vector<Sharers> groups;
  std::map<config::QuotaKey, std::size_t> places;
  const auto add = [&](const config::Upstream* upstream, std::shared_ptr<Quotas>& use) {
    if (upstream == nullptr || !upstream->rate_limit) return use.reset();
    const auto [entry, is_new] = places.emplace(quota_key_of(*upstream), groups.size());
    if (is_new) groups.push_back({entry->first, *upstream->rate_limit});
    groups[entry->second].uses.push_back(&use);
  };
  for (RouteState& state : states) {
    add(state.settings->upstream.get(), state.quotas);
    add(state.settings->fallback_upstream(), state.fallback_quotas);
  }
  return groups;
}

}  // namespace

void QuotaRegistry::update(std::span<RouteState> states, TimePoint now) {
  const std::vector<Sharers> groups = find_sharers(states);
  std::vector<Keys> keys(groups.size());
  std::map<std::string, int> groups_at;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    keys[i] = groups[i].keys();
    ++groups_at[groups[i].addresses()];
  }
  const auto earlier = pair_up(keys_, keys);
  FleetMember::Named<Quotas> named(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const Sharers& group = groups[i];
    const auto quotas = earlier[i] ? named_[*earlier[i]].second : std::make_shared<Quotas>();
    quotas->configure(group.settings, now);
    for (auto* use : group.uses) *use = quotas;
    keys[i] = group.keys();
    named[i] = {groups_at[group.addresses()] > 1 ? group.full_name() : group.addresses(), quotas};
  }
  named_ = std::move(named);
  keys_ = std::move(keys);
}

}  // namespace retry_proxy
