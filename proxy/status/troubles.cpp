#include "proxy/status/troubles.hpp"

#include <fmt/core.h>

#include <ranges>

#include "proxy/status/words.hpp"
#include "proxy/telemetry/changes.hpp"

namespace retry_proxy::status {
namespace {

using Level = Trouble::Level;
using Troubles = std::vector<Trouble>;

std::string waiting(std::uint64_t count) {
  if (count == 0) return "No request is waiting";
  return fmt::format("{} {} waiting", counted(count, "request"), count == 1 ? "is" : "are");
}

// The latest change of the kind, if it is the one that is asked for.
std::optional<WallTime> time_of(const std::vector<Change>& changes, Change::Kind kind, std::string_view route,
                                bool is_trouble) {
  for (const Change& change : changes) {
    if (change.kind != kind || (kind == Change::Kind::circuit && change.route != route)) continue;
    return change.is_trouble == is_trouble ? std::optional(change.when) : std::nullopt;
  }
  return std::nullopt;
}

std::string waiting_in_hold(const RouteReading& route) {
  return waiting(std::max<std::int64_t>(route.counts.held + route.counts.backing_off, 0)) + ".";
}

void add_trouble_of_circuit(const Scene& scene, const RouteReading& route, const std::vector<Change>& changes,
                            Troubles& troubles) {
  if (!route.circuit || !route.circuit_opened) return;
  const std::string& name = route.settings->name;
  // What follows a semicolon was so only at that moment.
  const std::string cause =
      fmt::format("Cause: {}.", clipped(route.circuit_cause.substr(0, route.circuit_cause.find(';')), 200));
  if (route.circuit != CircuitState::closed) {
    const bool is_open = route.circuit == CircuitState::open;
    const char* refusal = is_open ? "Requests are not sent." : "A few requests try the upstream.";
    troubles.push_back({is_open ? Level::problem : Level::notice, "circuit",
                        fmt::format("The circuit of route {} is {}", name, is_open ? "open" : "half open"),
                        cause + ' ' + (route.settings->holds_requests() ? waiting_in_hold(route) : refusal),
                        route.circuit_opened});
  } else if (scene.now - *route.circuit_opened < time_kept) {
    troubles.push_back({Level::over, "circuit", fmt::format("The circuit of route {} was open", name), cause,
                        route.circuit_opened, time_of(changes, Change::Kind::circuit, name, false)});
  }
}

void add_troubles_of_route(const Scene& scene, const RouteReading& route, const std::vector<Change>& changes,
                           Troubles& troubles) {
  const std::string& name = route.settings->name;
  if (const auto& fault = route.settings->fault; fault && fault->share > 0) {
    troubles.push_back({Level::notice, "fault", fmt::format("Route {} is rehearsing a fault", name),
                        fmt::format("On purpose, {}.", describe_injection(*fault))});
  }
  if (route.is_paused) {
    troubles.push_back(
        {Level::notice, "paused", fmt::format("Route {} is paused", name), waiting_in_hold(route)});
  } else if (route.paused_callers > 0) {
    troubles.push_back({Level::notice, "hint",
                        fmt::format("The upstream of route {} has asked {} to wait", name,
                                    counted(route.paused_callers, "caller")),
                        waiting_in_hold(route)});
  }
  if (!route.is_paused) add_trouble_of_circuit(scene, route, changes, troubles);
  const auto spells = scene.chronicle.spells_of(route);
  for (const Spell& spell : std::views::reverse(spells)) {
    troubles.push_back(scene.trouble_of(
        spell, fmt::format("Route {} {} {}", name, spell.is_over ? "was" : "is",
                           spell.kind == "left" ? "losing its clients" : "failing requests")));
  }
}

// Dates the troubles from `first` on, which are about who waits at the gate now, and adds its past.
void add_past_of_gate(const Scene& scene, const Chronicle::Gate& gate, const std::string& what,
                      std::size_t first, Troubles& troubles) {
  const QueueWatch* watch = scene.chronicle.of(gate);
  if (watch == nullptr) return;
  const bool is_told = first < troubles.size();
  for (std::size_t i = first; i < troubles.size(); ++i) {
    if (const auto since = watch->since()) troubles[i].since = scene.time_at(*since);
  }
  const auto spells = watch->spells.all();
  for (const Spell& spell : std::views::reverse(spells)) {
    if (!spell.is_over && is_told) continue;
    troubles.push_back(scene.trouble_of(
        spell, fmt::format("Requests {}waited for {}", spell.is_over ? "" : "have just ", what)));
  }
}

void add_troubles_of_upstream(const Scene& scene, const std::string& name,
                              const std::optional<Concurrency::Reading>& limit, Troubles& troubles) {
  const auto upstream = std::ranges::find(scene.readings.upstreams, name, &UpstreamReading::name);
  for (const EndpointReading& endpoint : upstream->endpoints) {
    for (Trouble& trouble : find_endpoint_troubles(scene, name, endpoint, upstream->endpoints.size() == 1))
      troubles.push_back(std::move(trouble));
  }
  const std::size_t first = troubles.size();
  if (limit && limit->queued > 0) {
    troubles.push_back({Level::notice, "concurrency",
                        fmt::format("Upstream {} is at its concurrency limit", name),
                        fmt::format("{}, with {} in flight.", waiting(limit->queued), limit->in_flight)});
  }
  for (const ConnectionsReading& pool : upstream->connections) {
    if (pool.queued == 0) continue;
    troubles.push_back({Level::notice, "connections",
                        fmt::format("Every connection to {} is in use", pool.name),
                        fmt::format("{}, with {} open.", waiting(pool.queued), pool.open)});
  }
  add_past_of_gate(scene, {nullptr, name}, "room at " + name, first, troubles);
}

// Of several, the last to be renewed is the one that binds.
const QuotaReading* spent_quota_of(const CallerReading& caller) {
  const QuotaReading* spent = nullptr;
  for (const QuotaReading& quota : caller.quotas) {
    if (quota.is_spent && (spent == nullptr || quota.resets_in > spent->resets_in)) spent = &quota;
  }
  return spent;
}

void add_troubles_of_quotas(const Scene& scene, const void* quotas, const std::string& upstream,
                            const RateLimitReading& limit, Troubles& troubles) {
  constexpr std::size_t most_callers = 3;
  const std::size_t first = troubles.size();
  std::size_t others_waiting = limit.queued;
  for (const CallerReading& caller : limit.busiest) {
    const QuotaReading* quota = spent_quota_of(caller);
    if (quota == nullptr || troubles.size() - first == most_callers) continue;
    others_waiting -= std::min(others_waiting, caller.queued);
    troubles.push_back({Level::notice, "quota",
                        fmt::format("Quota \"{}\" of {} is spent{}", clipped(quota->name, 64), upstream,
                                    limit.callers > 1 ? " for caller " + short_id(caller.id) : ""),
                        fmt::format("{} for it. {:.0f} of {:.0f} are left{}{}.", waiting(caller.queued),
                                    std::max(0.0, quota->left), quota->limit,
                                    quota->left >= 1 ? ", too few to send more" : "",
                                    quota->resets_in > Duration::zero()
                                        ? ", and it resets in " + rough_duration(quota->resets_in)
                                        : "")});
  }
  if (others_waiting > 0) {
    const char* whose = troubles.size() > first ? ", from other callers" : "";
    troubles.push_back({Level::notice, "rate_limit", fmt::format("The rate limit of {} is reached", upstream),
                        fmt::format("{} for a turn{}.", waiting(others_waiting), whose)});
  }
  add_past_of_gate(scene, {quotas, ""}, "the rate limit of " + upstream, first, troubles);
}

void add_troubles_of_process(const Readings& readings, const std::vector<Change>& changes,
                             Troubles& troubles) {
  if (readings.draining)
    troubles.push_back(
        {Level::notice, "draining", "The proxy is draining", "It reports that it is not ready."});
  if (readings.fleet && !readings.fleet->is_connected) {
    troubles.push_back({Level::problem, "fleet",
                        fmt::format("The store of fleet {} does not answer", readings.fleet->name),
                        "This proxy goes on with its last share of each quota.",
                        time_of(changes, Change::Kind::fleet, "", true)});
  }
}

// A thousand failing routes must not push one open circuit out of sight.
Troubles in_order_of_reading(Troubles troubles) {
  constexpr int leaders_of_a_kind = 2;
  std::map<std::pair<Level, std::string_view>, int> seen;
  std::array<Troubles, 6> ranks;
  for (Trouble& trouble : troubles) {
    const bool leads = seen[{trouble.level, trouble.kind}]++ < leaders_of_a_kind;
    const int rank =
        2 * (static_cast<int>(Level::problem) - static_cast<int>(trouble.level)) + (leads ? 0 : 1);
    ranks[rank].push_back(std::move(trouble));
  }
  troubles.clear();
  for (Troubles& rank : ranks) std::ranges::move(rank, std::back_inserter(troubles));
  return troubles;
}

}  // namespace

Trouble Scene::trouble_of(const Spell& spell, std::string title) const {
  Trouble trouble{spell.is_grave ? Level::problem : Level::notice, spell.kind, std::move(title),
                  spell.evidence, time_at(spell.since)};
  if (spell.is_over) {
    trouble.level = Level::over;
    trouble.until = time_at(spell.until);
  }
  return trouble;
}

std::vector<Trouble> find_troubles(const Scene& scene) {
  const std::vector<Change> changes = recent_changes();
  Troubles troubles;
  add_troubles_of_process(scene.readings, changes, troubles);
  // The places of the troubles that were found for each shared object.
  using Owner = std::pair<const void*, std::string_view>;
  std::map<Owner, std::pair<std::size_t, std::size_t>> known;
  for (std::size_t place = 0; place < scene.readings.routes.size(); ++place) {
    const RouteReading& route = scene.readings.routes[place];
    const auto add_once = [&](const Owner& owner, const std::function<void()>& add) {
      const auto [entry, is_new] = known.try_emplace(owner, troubles.size(), 0);
      auto& [first, end] = entry->second;
      if (is_new) add();
      if (is_new) end = troubles.size();
      for (std::size_t i = first; i < end; ++i) troubles[i].routes.push_back(place);
    };
    add_once({&route, ""}, [&] { add_troubles_of_route(scene, route, changes, troubles); });
    add_once({nullptr, route.upstream},
             [&] { add_troubles_of_upstream(scene, route.upstream, route.concurrency, troubles); });
    if (route.quotas != nullptr)
      add_once({route.quotas, ""}, [&] {
        add_troubles_of_quotas(scene, route.quotas, route.upstream, *route.rate_limit, troubles);
      });
    const std::string& fallback = route.fallback_upstream;
    if (!fallback.empty() && fallback != route.upstream)
      add_once({nullptr, fallback},
               [&] { add_troubles_of_upstream(scene, fallback, route.fallback_concurrency, troubles); });
    if (route.fallback_quotas != nullptr && route.fallback_quotas != route.quotas)
      add_once({route.fallback_quotas, ""}, [&] {
        add_troubles_of_quotas(scene, route.fallback_quotas, fallback, *route.fallback_rate_limit, troubles);
      });
  }
  return in_order_of_reading(std::move(troubles));
}

}  // namespace retry_proxy::status
