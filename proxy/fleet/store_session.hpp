#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.hpp"
#include "policies/quota/fleet_member.hpp"
#include "proxy/fleet/resp.hpp"
#include "proxy/fleet/store_clock.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/wire.hpp"

namespace retry_proxy::fleet {

// One connection to the store. It signs in and learns the store's time. Then, in each round, it posts the
// member's bulletin and fetches everybody's. Commands are pipelined, so a round trip may outlast a round.
class StoreSession {
 public:
  // All of these must outlive it.
  StoreSession(Task& task, std::unique_ptr<Transport> transport, const config::Fleet& settings,
               FleetMember& member, std::uint64_t member_id);

  // Gives the cause once the session has failed, in words that are safe to log.
  std::optional<std::string> poll();
  // Whether a whole round has worked. A store that takes no writes never gets this far.
  bool has_joined() const { return has_joined_; }

 private:
  enum class Asked : std::uint8_t { sign_in, time, bulletins, other };
  struct Question {
    Asked what;
    TimePoint asked_at;
    FleetRound round;  // for bulletins
  };

  void ask(Asked what, std::initializer_list<std::string_view> command, const FleetRound& round = {});
  std::optional<std::string> read_replies();
  std::optional<std::string> take(const StoreReply& reply);
  void keep_rounds();
  void post(const FleetRound& round);
  std::string key_of(const FleetRound& round) const;

  Task& task_;
  const config::Fleet& settings_;
  FleetMember& member_;
  std::uint64_t member_id_;
  Wire wire_;
  ReplyReader reader_;
  std::deque<Question> unanswered_;
  StoreClock clock_;
  TimePoint time_asked_at_;
  std::optional<std::int64_t> last_round_;  // that has begun, whether or not this posted in it
  std::optional<FleetRound> unfetched_;     // the round of the last post, until its middle
  bool has_joined_ = false;
};

}  // namespace retry_proxy::fleet
