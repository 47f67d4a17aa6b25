#include <fmt/core.h>

#include <ranges>

#include "policies/grpc_status.hpp"
#include "proxy/status/troubles.hpp"
#include "proxy/status/words.hpp"

namespace retry_proxy::status {
namespace {

std::string title_of(const EndpointReading& endpoint, bool is_over, std::string_view condition) {
  const bool shows_ip = !endpoint.ip.empty() && endpoint.url.find(endpoint.ip) == std::string::npos;
  return fmt::format("Endpoint {}{} {} {}", endpoint.url, shows_ip ? " at " + endpoint.ip : "",
                     is_over ? "was" : "is", condition);
}

std::string_view condition_of(std::string_view kind) {
  if (kind == "silent") return "not answering";
  if (kind == "rate_limiting") return "rate limiting";
  return kind == "unhealthy" ? "failing its health check" : kind;
}

Trouble trouble_out_of_service(const Scene& scene, const EndpointReading& endpoint, const Spell* spell) {
  const std::string_view kind = name_of(endpoint.state);
  Trouble trouble{.kind = kind,
                  .title = title_of(endpoint, false, condition_of(kind)),
                  .detail = fmt::format("Cause: {}.", clipped(endpoint.cause, 200)),
                  .since = endpoint.since};
  if (spell == nullptr) return trouble;
  trouble.since = std::min(endpoint.since.value_or(scene.now), scene.time_at(spell->since));
  if (endpoint.since) {
    trouble.detail += fmt::format(" It has been {} for {}.", kind,
                                  rough_duration(std::max<Seconds>(scene.now - *endpoint.since, Seconds(1))));
  }
  // The cause has said how it fails.
  const std::size_t sign = spell->evidence.find(the_last_with(spell->sign) + '.');
  const bool repeats = spell->kind == "failing" && endpoint.cause.ends_with(the_last_with(spell->sign));
  trouble.detail += ' ' + (repeats ? spell->evidence.substr(0, sign) + '.' : spell->evidence);
  return trouble;
}

std::string_view fate_of(const Spell& spell, bool is_alone) {
  if (spell.kind == "ejected" || spell.kind == "unhealthy") return "It came back into service.";
  if (spell.was_ejected) return spell.is_over ? "It was ejected." : "It was ejected, and is back in service.";
  if (is_alone) return "As the only endpoint, it is never ejected.";
  return spell.is_over ? "It was not ejected." : "It is not ejected.";
}

Trouble trouble_of(const Scene& scene, const EndpointReading& endpoint, const Spell& spell, bool is_alone) {
  const bool limits = spell.sign.status == 429 || spell.sign.grpc_status == grpc_resource_exhausted;
  const std::string_view kind = limits ? "rate_limiting" : spell.kind;
  Trouble trouble = scene.trouble_of(spell, title_of(endpoint, spell.is_over, condition_of(kind)));
  trouble.kind = kind;
  trouble.detail += fmt::format("{}{}", spell.evidence.empty() ? "" : " ", fate_of(spell, is_alone));
  return trouble;
}

}  // namespace

std::vector<Trouble> find_endpoint_troubles(const Scene& scene, const std::string& upstream,
                                            const EndpointReading& endpoint, bool is_alone) {
  const Spells& spells = scene.chronicle.of(upstream, endpoint).watch.spells;
  const Spell* gravest = nullptr;
  for (const std::string_view kind : {"failing", "silent", "slow"}) {
    const Spell* spell = spells.present(kind);
    // Failures that have stopped must not hide the hang that followed them.
    if (spell != nullptr && (gravest == nullptr || (spell->is_grave && spell->since >= gravest->until)))
      gravest = spell;
  }
  std::vector<Trouble> troubles;
  if (endpoint.state == EndpointState::ejected || endpoint.state == EndpointState::unhealthy) {
    troubles.push_back(trouble_out_of_service(scene, endpoint, gravest));
  } else if (gravest != nullptr) {
    troubles.push_back(trouble_of(scene, endpoint, *gravest, is_alone));
  }
  for (const Spell& spell : std::views::reverse(spells.all())) {
    if (spell.is_over) troubles.push_back(trouble_of(scene, endpoint, spell, is_alone));
  }
  return troubles;
}

}  // namespace retry_proxy::status
