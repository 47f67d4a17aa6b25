#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "policies/balancing/replica.hpp"
#include "proxy/message/stint.hpp"
#include "proxy/telemetry/counters.hpp"

namespace retry_proxy {

// The labels of an attempt's outcome, the commonest first.
inline constexpr std::array<std::string_view, 7> attempt_outcomes{
    "success", "other", "server_error", "rate_limit", "network", "timeout", "cancelled"};

// The attempts at one endpoint, by all the routes that share it, for as long as it has been known. A connect
// that fails is an attempt here, even if the route's attempt goes on to another endpoint.
struct EndpointCounts {
  Tally<std::string_view> attempts;  // by outcome, as in RouteCounts; none is listed with zero
  // Of those, the ones that were the endpoint's fault, which a 404 or a wait in the proxy is not.
  std::uint64_t failures = 0;
  Sign last_failure;
  std::uint64_t replies = 0;     // with any status
  std::uint64_t unanswered = 0;  // given up before a reply or a failure, as when the client left
  Histogram reply_time;          // to the response's head, or to a timeout
};

// Keeps the counts of one upstream's endpoints. Each worker has a meter of its own for each, and a reader
// adds them up. Any thread may call it.
class Scoreboard {
 public:
  struct Score {
    EndpointCounts counts;
    std::size_t in_flight = 0;
    std::optional<TimePoint> failing_since;  // it has given no good answer since
  };

  // An endpoint's counts last for as long as any worker holds one of its meters.
  std::shared_ptr<EndpointMeter> meter_for(const ReplicaName& name, std::size_t worker);
  Score read(const ReplicaName& name) const;
  std::size_t size() const;

 private:
  class Meter;
  struct Card;

  mutable std::mutex mutex_;
  std::map<ReplicaName, std::weak_ptr<Card>> cards_;
};

}  // namespace retry_proxy
