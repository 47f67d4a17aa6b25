#pragma once

#include <list>
#include <unordered_map>

#include "policies/admission/gate.hpp"
#include "policies/quota/pacer.hpp"

namespace retry_proxy {

// The gate of a rate limit: a Pacer for each caller, whose requests wait in a line of their own. It knows an
// attempt by its pass's caller and time of issue.
class Pacers final : public Gate {
 public:
  // Past this many, the caller that has been idle for longest is forgotten.
  static constexpr std::size_t most_callers = 10'000;

  bool configure(const Protections& settings, const Moment& moment) override;
  Patience patience() const override {
    return {Stop::rate_limited, settings_.max_wait, settings_.max_queued, Eviction::from_longest_line};
  }

  bool is_calm() const override { return false; }
  bool is_well(const Applicant& applicant) const override;
  Turn turn_of(const Applicant& applicant, TimePoint now) override;
  TimePoint shut_until(const Applicant& applicant) const override;

  void on_time(const Moment& moment) override { now_ = moment.now; }
  void on_seated(const Applicant& applicant) override;
  void on_unseated(const Applicant& applicant) override { --find(applicant.caller.id)->waiting; }
  void on_pass(const Pass& pass, bool has_waited) override;
  Excuse on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) override;

  // When a request that joined now could go, at best.
  TimePoint forecast(const Applicant& applicant, TimePoint now);
  // Makes one if the caller is new.
  Pacer& pacer_of(Scope caller, TimePoint now) { return use(caller, now).pacer; }
  RateLimitReading read(TimePoint now) const;

  // For callers that the fleet has not yet heard of. With `replaces` it goes to all the others too.
  void allot_by_default(const std::optional<Allotment>& allotment, bool replaces, TimePoint now);
  // Of the callers that are sending, waiting or paused here, the latest first.
  std::vector<std::pair<Scope, CallerNews>> tell(Seconds round, std::size_t most, TimePoint now);

 private:
  struct Entry {
    Entry(Scope caller, const RateLimitSettings& settings) : id(caller), pacer(settings) {}

    Scope id;
    Pacer pacer;
    TimePoint used;
    std::size_t waiting = 0;
    RequestId newest;  // of those that have waited
  };
  using Entries = std::list<Entry>;

  Entry* find(Scope caller) const;
  Entry& use(Scope caller, TimePoint now);
  void forget_idle(TimePoint now);

  RateLimitSettings settings_;
  Entries entries_;  // the latest used first
  std::unordered_map<Scope, Entries::iterator> index_;
  std::optional<Allotment> default_allotment_;
  TimePoint now_;
};

}  // namespace retry_proxy
