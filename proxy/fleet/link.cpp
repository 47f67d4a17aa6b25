#include "proxy/fleet/link.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "proxy/telemetry/changes.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy::fleet {
namespace {

constexpr Duration first_wait{100};
constexpr Duration last_wait{1'000};

}  // namespace

Link::Link(Loop& loop, Network network, config::Fleet settings, const TlsContext* tls, FleetMember& member,
           std::uint64_t member_id)
    : Task(loop),
      settings_(std::move(settings)),
      member_(member),
      member_id_(member_id),
      dialer_(*this, std::move(network), settings_.store.address, settings_.tls, tls),
      random_(static_cast<std::uint32_t>(member_id)) {
  wake();
}

void Link::run() {
  if (!session_) {
    auto dialed = reached_or_wake_at(connect_at_) ? dialer_.poll() : std::nullopt;
    if (!dialed) return;
    if (!dialed->transport) return lose(dialed->fault);
    session_.emplace(*this, std::move(dialed->transport), settings_, member_, member_id_);
  }
  if (const auto fault = session_->poll()) return lose(*fault);
  if (state_ == State::joined || !session_->has_joined()) return;
  state_ = State::joined;
  longest_wait_ = {};
  note_change(Change::Kind::fleet, config::LogLevel::info, settings_.name,
              fmt::format("{} fleet {} at {}", std::exchange(has_ever_joined_, true) ? "rejoined" : "joined",
                          log::quoted(settings_.name), settings_.store.url));
}

void Link::lose(const std::string& cause) {
  session_.reset();
  member_.on_store_lost(now());
  const std::string line = fmt::format("fleet {} is without its store at {}: {}", log::quoted(settings_.name),
                                       settings_.store.url, cause);
  if (std::exchange(state_, State::lost) == State::lost) {
    log::debug(line);
  } else {
    note_change(Change::Kind::fleet, config::LogLevel::warn, settings_.name,
                line + "; this proxy goes on by itself, and keeps trying");
  }
  longest_wait_ = std::clamp(2 * longest_wait_, first_wait, last_wait);
  connect_at_ = now() + random_.between(longest_wait_ / 2, longest_wait_);
  wake_at(connect_at_);
}

}  // namespace retry_proxy::fleet
