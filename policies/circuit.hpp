#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "policies/policy.hpp"

namespace retry_proxy {

// The values are those of the circuit_state metric.
enum class CircuitState : std::uint8_t { closed = 0, open = 1, half_open = 2 };

std::string_view name_of(CircuitState state);

// Names a request for all its attempts, and orders held ones oldest first.
struct RequestId {
  TimePoint arrived;
  std::uintptr_t tiebreak = 0;

  auto operator<=>(const RequestId&) const = default;
};

struct Applicant {
  RequestId id;
  bool always_resendable = false;
  int failures = 0;  // of this request so far, probes included
};

// Leave for one attempt. The epoch keeps a slow reply from before a change of state from counting after it.
struct Permit {
  std::uint64_t epoch = 0;
};

struct Admission {
  enum class Kind : std::uint8_t { granted, held, rejected };
  Kind kind = Kind::granted;
  Permit permit;
  Duration retry_after{0};  // rejected: how long the circuit stays open
};

struct AttemptReport {
  enum class Kind : std::uint8_t { success, failure, abandoned };
  Kind kind = Kind::success;
  std::optional<Duration> hint;  // of a failure, already capped by max_delay
};

struct Release {
  RequestId id;
  std::optional<Permit> permit;  // absent: turned away, since the settings no longer hold requests
};

// A route's breaker and its queue of held requests. Callers enforce max_hold, by calling leave().
class Circuit {
 public:
  explicit Circuit(const CircuitSettings& settings);
  // Keeps the state and the queue.
  void reconfigure(const CircuitSettings& settings);

  Admission admit(const Applicant& applicant, TimePoint now);
  // Removes a held request.
  void leave(const RequestId& id);
  // Every permit is reported once. Returns true for a failed probe of a holding circuit, which costs no attempt.
  bool report(Permit permit, const RequestId& id, const AttemptReport& report, TimePoint now);

  // The held requests that may go now. Call after each of the above, and at next_release().
  std::vector<Release> release(TimePoint now);
  // When time alone can next let a held request go.
  TimePoint next_release() const;

  // While this has a value, admit() would grant that permit and only a failure's report would change
  // anything, so callers may skip every other call.
  std::optional<Permit> standing_permit() const;
  CircuitState state(TimePoint now) const;
  std::size_t held() const;
};

}  // namespace retry_proxy
