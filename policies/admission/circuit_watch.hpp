#pragma once

#include <functional>
#include <string>

#include "policies/admission/circuit.hpp"
#include "policies/admission/hint_pauses.hpp"

namespace retry_proxy {

// Tells a listener of each change of a circuit's state, with the cause. It is a gate that keeps nobody out:
// standing last in the queue's list, it hears of each event after the gates that it watches.
//
// A holding breaker stays open for it until a probe is accepted, however many probes fail.
class CircuitWatch final : public Gate {
 public:
  // It runs on any thread, under the queue's lock, so it may only post a message or write to the log.
  using Listener = std::function<void(CircuitState, const std::string& why)>;
  struct History {
    std::uint64_t openings = 0;       // none counts again until it has closed
    std::optional<TimePoint> opened;  // the latest of those
    std::string cause;                // of that one
  };

  CircuitWatch(const Circuit& circuit, const HintPauses& pauses) : circuit_(circuit), pauses_(pauses) {}
  // Without a listener, the next configure() turns it off.
  void set_listener(Listener listener) { listener_ = std::move(listener); }
  // Ends the story of a circuit that no new request will meet.
  void retire(const std::string& why, TimePoint now);
  const History& history() const { return history_; }
  // Looks for a change, and returns when the clock alone will bring the next.
  TimePoint review(TimePoint now);

  bool configure(const Protections& settings, const Moment& moment) override;
  Patience patience() const override { return {}; }
  bool is_calm() const override { return true; }
  Turn turn_of(const Applicant&, TimePoint) override { return {}; }
  TimePoint shut_until(const Applicant&) const override { return at_once; }
  void on_time(const Moment& moment) override { review(moment.now); }
  Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;
  void on_empty(const Moment& moment) override { review(moment.now); }

 private:
  CircuitState state() const;
  void announce(CircuitState state, const std::string& why);
  void announce_closing(const std::string& why);
  std::string why_open() const;
  std::string why_half_open() const;
  std::string why_closed() const;

  const Circuit& circuit_;
  const HintPauses& pauses_;
  Listener listener_;
  std::optional<CircuitSettings> settings_;
  CircuitState announced_ = CircuitState::closed;
  bool has_opened_ = false;     // since it was last closed; after a pause it is only half open
  bool was_hinted_ = false;     // at the last look, a hint kept everybody out
  TimePoint now_ = at_once;     // threads read the clock at different times, and it must not run backwards
  TimePoint last_closed_;       // when it left that state
  AttemptReport last_failure_;  // or the last hint
  int successes_ = 0;           // since then
  History history_;
};

}  // namespace retry_proxy
