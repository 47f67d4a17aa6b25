#pragma once

#include <array>
#include <compare>
#include <map>
#include <string>

#include "policies/balancing/conduct.hpp"
#include "policies/balancing/pace.hpp"
#include "policies/balancing/showing.hpp"

// The values that a Roster deals in. A replica is what it knows of one endpoint.
namespace retry_proxy {

struct ReplicaName {
  std::string address;  // of its URL, as in "app:3000"
  int copy = 0;         // a URL that is listed twice gets two shares
  std::string ip;       // empty for a Unix socket
  // It stands for a name that has no address yet, and so cannot be checked.
  bool is_unresolved = false;

  auto operator<=>(const ReplicaName&) const = default;
};

// In the order in which they are preferred. Without a health check, all are passing.
enum class Health : std::uint8_t { passing, unchecked, unresolved, failing };

inline constexpr std::size_t tier_count = 3;  // see Tiers

// What the balancer may know of the request that it places.
struct Errand {
  RequestKind kind = 0;
  Stakes stakes = Stakes::once;
  bool is_first = true;  // of its attempts at this upstream
};

struct Replica;

// One attempt's use of an endpoint. Each is reported exactly once.
struct Claim {
  Replica* replica = nullptr;
  std::uint64_t number = 0;  // in the order of all the upstream's attempts
  RequestKind kind = 0;
  TimePoint since;  // when it began to connect, or later when it was sent
  std::size_t tier = 0;
  bool is_trial = false;
  bool is_known_late = false;
  TimePoint look_at = never;  // when the roster wants to hear that it is still unanswered
};

// Only its Roster reads or writes it, under the lock.
struct Replica {
  // The oldest attempt since the endpoint last answered one.
  struct Awaited {
    std::uint64_t number = 0;  // zero if there is none
    RequestKind kind = 0;
    TimePoint since;
  };
  // Its attempts of one tier.
  struct Lane {
    int in_flight = 0;
    Awaited awaited;
    Pace pace;
    std::uint64_t last_served = 0;  // the latest attempt that it served in good time
  };
  struct Ejection {
    TimePoint until;
    // If the others come to fail this share, they were better off with it.
    double pardon_at_share = 1;
    int failed_trials = 0;  // since `until` was set
  };

  // Whether it is in service along with the other, or in the other's place.
  bool serves_beside(const Replica& other) const { return !ejection && health == other.health; }

  // Most of the time a choice reads only these four, which is why they stand together.
  Health health = Health::passing;
  std::array<int, tier_count> load{};  // the attempts in flight of each tier and those below it
  std::uint64_t last_turn = 0;
  TimePoint plain_until = TimePoint::min();  // until then there is nothing to weigh but its load

  std::uint64_t id = 0;
  const ReplicaName* name = nullptr;
  std::size_t holders = 0;
  std::optional<Ejection> ejection;

  std::array<Lane, tier_count> lanes;
  std::uint64_t written_off_up_to = 0;  // attempts up to this number are in no lane
  // Failures count as load for as long as a success would have, or an endpoint that fails at once would
  // always look idle. This is their weight as of `failed_load_at`.
  double failed_load = 0;
  TimePoint failed_load_at;
  Elapsed failed_load_lasts{1};
  TimePoint last_turn_at;
  TimePoint warm_at = TimePoint::min();  // when it is due its whole share

  Strikes strikes;
  Conduct conduct;
  Lateness lateness;
  std::uint64_t trial = 0;  // the attempt that is finding out whether it is well, or zero
  TimePoint rests_until;    // before its next trial
  int relapses = 0;
  TimePoint returned_at = TimePoint::min();

  // These are only for people.
  std::uint64_t ejections = 0;
  Sign last_failure;
  std::uint8_t last_tier = 0;  // of the latest attempt that it was given
  std::optional<TimePoint> changed_at;
  std::string cause;  // of that change
};

using Replicas = std::map<ReplicaName, Replica>;

}  // namespace retry_proxy
