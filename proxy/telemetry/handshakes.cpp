#include "proxy/telemetry/handshakes.hpp"

#include <fmt/core.h>

#include <atomic>

#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

// Anyone can fail a handshake, so the lines that follow this soon after another are only for debugging.
constexpr Duration quiet_after_a_line{1'000};

struct Refusals {
  std::atomic<std::uint64_t> count;
  std::atomic<TimePoint> quiet_until;
};

std::array<Refusals, HandshakeRefusal::reason_names.size()> refusals_by_reason;

}  // namespace

void note_refused_handshake(const HandshakeRefusal& refusal, std::string_view ip, TimePoint now) {
  Refusals& refusals = refusals_by_reason[refusal.reason];
  ++refusals.count;
  std::string line = fmt::format("TLS handshake with {} refused: {}: {}", ip.empty() ? "a local client" : ip,
                                 HandshakeRefusal::reason_names[refusal.reason], refusal.detail);
  if (!refusal.subject.empty() || !refusal.issuer.empty())
    line += fmt::format("; subject {}, issuer {}", log::quoted(refusal.subject), log::quoted(refusal.issuer));
  if (now < refusals.quiet_until.load()) return log::debug(line);
  refusals.quiet_until = now + quiet_after_a_line;
  // Scanners cause these two on any open port.
  const bool is_routine =
      refusal.reason == HandshakeRefusal::protocol || refusal.reason == HandshakeRefusal::client_alert;
  (is_routine ? log::info : log::warn)(line);
}

std::uint64_t refused_handshakes(HandshakeRefusal::Reason reason) { return refusals_by_reason[reason].count; }

}  // namespace retry_proxy
