#include "proxy/server/pauses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "proxy/telemetry/changes.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

// The registry hands a route's counters on to its successor, so they tell an unnamed route that has moved. A
// name also tells one that was removed and put back.
bool is_same_route(const RouteState& one, const RouteState& other) {
  const bool both_named = !one.settings->is_unnamed && !other.settings->is_unnamed;
  return one.counters == other.counters || (both_named && one.settings->name == other.settings->name);
}

std::string subject_of(const Pauses::Entry& entry) {
  return entry.route ? "route " + log::quoted(entry.route->settings->name) : "all routes";
}

void note_pause(const Pauses::Entry& entry, std::string line) {
  note_change(Change::Kind::pause, config::LogLevel::info, entry.route ? entry.route->settings->name : "",
              std::move(line));
}

}  // namespace

void Pauses::follow(const std::vector<RouteState>& routes) {
  routes_ = routes;
  std::erase_if(versions_, [](const Version& version) { return version.settings.expired(); });
  for (const RouteState& route : routes) versions_.push_back({route.settings, route.counters, route.target});
  if (!entries_.empty()) apply();
}

const RouteState* Pauses::find_route(std::string_view name) const {
  const auto found =
      std::ranges::find_if(routes_, [name](const RouteState& route) { return route.settings->name == name; });
  return found == routes_.end() ? nullptr : &*found;
}

std::shared_ptr<Pauses::Entry> Pauses::begin(const RouteState* route, Duration timeout,
                                             std::function<void()> on_end) {
  auto entry = std::make_shared<Entry>(
      Entry{.timeout = timeout, .ends_at = now() + timeout, .on_end = std::move(on_end)});
  if (route != nullptr) entry->route = *route;
  entries_.push_back(entry);
  apply();
  wake_at(entry->ends_at);
  note_pause(*entry, fmt::format("paused {} for up to {}", subject_of(*entry), format_duration(timeout)));
  return entry;
}

void Pauses::resume(const RouteState* route) {
  for (const auto& entry : std::vector(entries_)) {
    if (route == nullptr || (entry->route && is_same_route(*entry->route, *route)))
      end(*entry, "resume was run");
  }
}

void Pauses::end(Entry& entry, std::string why) {
  if (entry.ending) return;
  entry.ending = std::move(why);
  // Routes that were not paused may have made new ones meanwhile.
  close_connections(entry);
  entry.on_end();
  const std::size_t others = entries_.size() - 1;
  note_pause(entry, fmt::format("ended the pause of {}: {}{}", subject_of(entry), *entry.ending,
                                others == 0 ? "" : fmt::format("; {} more in force", others)));
  std::erase_if(entries_, [&](const auto& other) { return other.get() == &entry; });
  apply();
}

void Pauses::run() {
  for (const auto& entry : std::vector(entries_)) {
    if (reached_or_wake_at(entry->ends_at))
      end(*entry, fmt::format("its timeout of {} has passed", format_duration(entry->timeout)));
  }
}

void Pauses::apply() {
  const auto wanted = std::make_shared<PauseScope>();
  for (const auto& entry : entries_) widen(*wanted, *entry);
  for (const auto& target : wanted->targets) {
    if (!target->is_paused()) target->set_paused(true, now());
  }
  for (const auto& target : paused_->targets) {
    if (!wanted->has(target.get())) target->set_paused(false, now());
  }
  paused_ = wanted;
  for (const auto& worker : workers_)
    worker->post([paused = paused_](Worker& self) { self.flights().set_paused(paused); });
}

void Pauses::widen(PauseScope& scope, const Entry& entry) const {
  for (const Version& version : versions_) {
    const RouteState route{version.settings.lock(), version.counters.lock(), version.target.lock()};
    if (!route.settings || !route.target || (entry.route && !is_same_route(*entry.route, route))) continue;
    if (!scope.has(route.target.get())) scope.targets.push_back(route.target);
    for (const config::Endpoint& endpoint : route.settings->upstream->endpoints) {
      if (!scope.has(endpoint.address)) scope.addresses.push_back(endpoint.address);
    }
  }
}

std::shared_ptr<const PauseScope> Pauses::scope_of(const Entry& entry) const {
  auto scope = std::make_shared<PauseScope>();
  widen(*scope, entry);
  return scope;
}

void Pauses::close_connections(const Entry& entry) const {
  const auto scope = scope_of(entry);
  for (const auto& worker : workers_) worker->post([scope](Worker& self) { self.close_connections(*scope); });
}

}  // namespace retry_proxy
