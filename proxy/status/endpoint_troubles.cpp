#include <fmt/core.h>

#include "proxy/status/spells.hpp"
#include "proxy/status/troubles.hpp"
#include "proxy/status/words.hpp"

namespace retry_proxy::status {
namespace {

constexpr Seconds least_silence{10};

// What one endpoint's history shows.
struct Symptom {
  std::string_view kind;
  std::string evidence;
  Step first = 0;
  std::optional<Step> ended;
};

Step step_of(const Scene& scene, WallTime time) {
  return step_at(scene.readings.uptime - std::chrono::floor<Duration>(scene.now - time));
}

Symptom symptom_of(std::string_view kind, const Spell& spell, std::string evidence) {
  return {kind, std::move(evidence), spell.first,
          spell.is_over ? std::optional(spell.last + 1) : std::nullopt};
}

// Of several, one that lasts goes before one that has ended, and then the latest.
std::optional<Symptom> find_symptom(const Scene& scene, const EndpointReading& endpoint,
                                    const Chronicle::Endpoint& past, std::optional<double> usual) {
  std::optional<Symptom> found;
  const auto offer = [&](Symptom symptom) {
    if (!found || (found->ended && symptom.ended.value_or(INT32_MAX) > *found->ended))
      found = std::move(symptom);
  };
  if (auto spell = find_failing_spell(past.history.slices(), scene.step())) {
    // A lack of traffic does not end a run of failures.
    if (endpoint.failing_since && step_of(scene, *endpoint.failing_since) <= spell->last)
      spell->is_over = false;
    const auto& counts = spell->during.counts;
    offer(symptom_of("failing", *spell,
                     fmt::format("{} of {} failed.", counts[Count::failed],
                                 counted(std::max(counts[Count::all], counts[Count::failed]), "attempt"))));
  }
  if (past.silent_since) {
    const Seconds silence = scene.now - scene.start_of(*past.silent_since);
    if (silence >= std::max(least_silence, Seconds(4 * usual.value_or(0)))) {
      offer({"silent",
             fmt::format("No reply has come, with {} waiting.", counted(endpoint.in_flight, "attempt")),
             *past.silent_since});
    }
  }
  if (const auto spell =
          usual ? find_slow_spell(past.history.slices(), *usual, scene.step()) : std::nullopt) {
    offer(symptom_of(
        "slow", *spell,
        fmt::format("Replies took {} on average, where {} is usual.",
                    rough_duration(Seconds(*spell->during.mean)), rough_duration(Seconds(*usual)))));
  }
  return found;
}

// An unbroken run of failures has an exact start, which may also be older than the history.
WallTime start_of(const Scene& scene, const EndpointReading& endpoint, const Symptom& symptom) {
  const bool is_exact = symptom.kind == "failing" && endpoint.failing_since &&
                        step_of(scene, *endpoint.failing_since) <= symptom.first;
  return is_exact ? *endpoint.failing_since : scene.start_of(symptom.first);
}

std::string title_of(const EndpointReading& endpoint, std::string_view condition) {
  const bool shows_ip = !endpoint.ip.empty() && endpoint.url.find(endpoint.ip) == std::string::npos;
  return fmt::format("Endpoint {}{} {}", endpoint.url, shows_ip ? " at " + endpoint.ip : "", condition);
}

Trouble trouble_out_of_service(const Scene& scene, const EndpointReading& endpoint,
                               const std::optional<Symptom>& symptom) {
  const bool is_ejected = endpoint.state == EndpointState::ejected;
  Trouble trouble{.kind = name_of(endpoint.state),
                  .title = title_of(endpoint, is_ejected ? "is ejected" : "fails its health check"),
                  .detail = fmt::format("Cause: {}.", clipped(endpoint.cause, 200)),
                  .since = endpoint.since};
  if (symptom && !symptom->ended) {
    trouble.since = std::min(endpoint.since.value_or(scene.now), start_of(scene, endpoint, *symptom));
    if (endpoint.since) {
      trouble.detail +=
          fmt::format(" It has been {} for {}.", name_of(endpoint.state),
                      rough_duration(std::max<Seconds>(scene.now - *endpoint.since, Seconds(1))));
    }
    trouble.detail += " In all, " + to_lower(symptom->evidence);
  }
  return trouble;
}

std::optional<Trouble> trouble_of(const Scene& scene, const EndpointReading& endpoint,
                                  const Chronicle::Endpoint& past, std::optional<double> usual,
                                  bool is_alone) {
  std::optional<Symptom> symptom = find_symptom(scene, endpoint, past, usual);
  if (endpoint.state == EndpointState::ejected || endpoint.state == EndpointState::unhealthy)
    return trouble_out_of_service(scene, endpoint, symptom);

  const auto slices = past.history.slices();
  const auto ejection = std::find_if(slices.rbegin(), slices.rend(),
                                     [](const Slice& slice) { return slice.counts[Count::ejections] > 0; });
  const bool was_ejected = ejection != slices.rend() && (!symptom || ejection->step >= symptom->first);
  if (!symptom && !was_ejected) return std::nullopt;
  if (!symptom) {
    return Trouble{Trouble::Level::over,
                   "ejected",
                   title_of(endpoint, "was ejected"),
                   "It is back in service.",
                   scene.start_of(ejection->step),
                   endpoint.since};
  }
  // It has passed its trial, though it may have had too little traffic since to show that it is well.
  if (was_ejected && !symptom->ended && endpoint.since) {
    const Step back = step_of(scene, *endpoint.since);
    const bool fails_again =
        endpoint.failing_since || std::ranges::any_of(slices, [back](const Slice& slice) {
          return slice.step > back && slice.counts[Count::failed] > 0;
        });
    if (symptom->kind == "failing" && !fails_again) symptom->ended = back + 1;
  }
  std::string_view fate = symptom->ended ? "It was not ejected." : "It is not ejected.";
  if (is_alone) fate = "As the only endpoint, it is never ejected.";
  if (was_ejected) fate = "It was ejected, and is back in service.";
  Trouble trouble{
      .level = symptom->kind == "failing" ? Trouble::Level::problem : Trouble::Level::notice,
      .kind = symptom->kind,
      .title = title_of(endpoint, fmt::format("{} {}", symptom->ended ? "was" : "is", symptom->kind)),
      .detail = fmt::format("{} {}", symptom->evidence, fate),
      .since = start_of(scene, endpoint, *symptom)};
  if (symptom->ended) {
    trouble.level = Trouble::Level::over;
    trouble.until = scene.start_of(*symptom->ended);
  }
  return trouble;
}

}  // namespace

std::vector<std::optional<Trouble>> find_endpoint_troubles(const Scene& scene, const std::string& upstream,
                                                           std::span<const EndpointReading> endpoints) {
  // Each is held against the quickest, which may be itself at an earlier time.
  std::optional<double> usual;
  for (const EndpointReading& endpoint : endpoints) {
    const auto own = usual_time(scene.chronicle.of(upstream, endpoint).history.slices());
    if (own && (!usual || *own < *usual)) usual = own;
  }
  std::vector<std::optional<Trouble>> troubles;
  troubles.reserve(endpoints.size());
  for (const EndpointReading& endpoint : endpoints)
    troubles.push_back(
        trouble_of(scene, endpoint, scene.chronicle.of(upstream, endpoint), usual, endpoints.size() == 1));
  return troubles;
}

}  // namespace retry_proxy::status
