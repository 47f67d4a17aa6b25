#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "policies/admission/release_window.hpp"
#include "policies/admission/target.hpp"

namespace retry_proxy {

// Leave for one attempt. The epoch keeps a slow reply from before a change of state from counting after it.
struct Permit {
  std::uint64_t epoch = 0;
  bool repeat = false;  // the request has failed before
};

struct Admission {
  enum class Kind : std::uint8_t { granted, held, rejected };
  Kind kind = Kind::granted;
  Permit permit;
  Duration retry_after{0};  // rejected: how long the circuit stays open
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
  // Every permit is reported once. Returns true for a failed probe of a holding circuit, which costs no
  // attempt.
  bool report(Permit permit, const RequestId& id, const AttemptReport& report, TimePoint now);

  // The held requests that may go now. Call after each of the above, and at next_release().
  std::vector<Release> release(TimePoint now);
  // When time alone can next let a held request go.
  TimePoint next_release() const;
  // The end of the timeout or of a hinted pause.
  TimePoint open_until() const;

  // While this has a value, admit() would grant that permit and only a failure's report would change
  // anything, so callers may skip every other call.
  std::optional<Permit> standing_permit() const;
  CircuitState state(TimePoint now) const;
  std::size_t held() const { return held_.size(); }

 private:
  // Closed; open until a probe succeeds; recovering until enough others have and nobody is held.
  enum class Phase : std::uint8_t { closed, open, recovering };
  using Queue = std::map<RequestId, Applicant>;

  void enter(Phase phase);
  void open(TimePoint now);
  void pause(Duration hint, TimePoint now);
  void close_if_recovered(TimePoint now);
  void count_success(const RequestId& id, TimePoint now);
  void count_failure(const RequestId& id, bool own_fault, TimePoint now);
  void extend_streak(const RequestId& id);

  TimePoint next_turn() const;
  bool wants_second_opinion() const;
  bool may_go(const RequestId& id, TimePoint now) const;
  Queue::iterator next_to_go(TimePoint now);
  Permit grant(const Applicant& applicant, TimePoint now);

  CircuitSettings settings_;
  Phase phase_ = Phase::closed;
  std::uint64_t epoch_ = 0;
  Queue held_;
  ReleaseWindow window_;

  int in_flight_ = 0;  // permits of this epoch; not counted while closed
  int backlog_unanswered_ =
      0;               // results to come before the last released request is likely to have had its own
  int successes_ = 0;  // since the circuit opened
  int streak_ = 0;     // failures in a row
  std::optional<RequestId> lone_failer_;  // set while the whole streak is one request's
  std::optional<RequestId> last_failer_;  // since the last success
  bool asking_another_ = false;           // some other request is probing

  TimePoint timeout_start_ = TimePoint::min();
  TimePoint paused_until_ = TimePoint::min();
  TimePoint last_success_ = TimePoint::min();
  TimePoint last_activity_ = TimePoint::min();
};

}  // namespace retry_proxy
