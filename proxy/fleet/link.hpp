#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "policies/quota/fleet_member.hpp"
#include "policies/random.hpp"
#include "proxy/fleet/store_session.hpp"
#include "proxy/net/host_dialer.hpp"

namespace retry_proxy::fleet {

// Keeps a member in touch with one store, and connects again whenever that fails. An outage is one line in
// the log, and its end is another. It runs on the main thread, and no request waits for it.
class Link final : public Task {
 public:
  // The member must outlive it. `tls` is null for a store without TLS.
  Link(Loop& loop, Network network, config::Fleet settings, const TlsContext* tls, FleetMember& member,
       std::uint64_t member_id);

  void run() override;
  bool is_connected() const { return state_ == State::joined; }

 private:
  enum class State : std::uint8_t { starting, joined, lost };

  void lose(const std::string& cause);

  config::Fleet settings_;
  FleetMember& member_;
  std::uint64_t member_id_;
  HostDialer dialer_;
  std::optional<StoreSession> session_;
  State state_ = State::starting;
  bool has_ever_joined_ = false;
  Random random_;
  Duration longest_wait_{0};
  TimePoint connect_at_;
};

}  // namespace retry_proxy::fleet
