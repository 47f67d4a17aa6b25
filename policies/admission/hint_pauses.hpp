#pragma once

#include <atomic>
#include <set>
#include <unordered_map>
#include <vector>

#include "policies/admission/pause.hpp"
#include "policies/admission/widening.hpp"

namespace retry_proxy {

// A route's pauses: one for each scope that the upstream has given a hint. It heeds hints only on a route
// that holds requests, since on any other it could only refuse them.
class HintPauses final : public Gate {
 public:
  // Past this many, the one that would end first is forgotten.
  static constexpr std::size_t most_scopes = 10'000;

  bool configure(const Protections& settings, const Moment& moment) override;
  Patience patience() const override { return patience_; }
  // Needs no lock, and writes only for a caller that is new.
  void note_served(const Caller& caller);
  std::size_t count_in_force(TimePoint now) const;
  // For a fleet: the pauses in force that this proxy's attempts earned, and one that another's did.
  std::vector<std::pair<Scope, TimePoint>> own_pauses(TimePoint now) const;
  void adopt(Scope scope, TimePoint until, const Moment& moment);
  // Whether a pause is in force and nobody has been served since it began.
  bool stops_everybody(TimePoint now) const { return now < unserved_until_; }
  TimePoint stops_everybody_until() const { return unserved_until_; }

  bool is_calm() const override { return entries_.empty(); }
  bool is_well(const Applicant& applicant) const override {
    return !entries_.contains(applicant.caller.scope);
  }
  Turn turn_of(const Applicant& applicant, TimePoint now) override;
  TimePoint shut_until(const Applicant& applicant) const override;

  void on_time(const Moment& moment) override;
  void on_pass(const Pass& pass, bool has_waited) override;
  Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;

 private:
  // A scope has a pause of its own, or a widening if it is a group of others.
  struct Entry {
    std::optional<Pause> pause;
    std::optional<Widening> widening;
    TimePoint expires = at_once;
  };

  Entry* find(Scope scope);
  Entry& keep(Scope scope, TimePoint until);
  bool was_served(const Caller& caller) const;

  Patience patience_;
  std::unordered_map<Scope, Entry> entries_;
  std::set<std::pair<TimePoint, Scope>> expiries_;
  TimePoint unserved_until_ = at_once;
  std::uint64_t last_hint_ = 0;  // a tick
  // Some of the callers that have been served, each in the place that its hash gives it.
  std::array<std::atomic<Scope>, 128> served_{};
};

}  // namespace retry_proxy
