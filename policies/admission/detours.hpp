#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "policies/admission/caller.hpp"
#include "policies/admission/failure_share.hpp"
#include "policies/request_kind.hpp"

namespace retry_proxy {

// The sets of a route's requests that can be sent round its upstream together, narrowest first.
enum class Breadth : std::uint8_t { kind_of_request, caller, route };

// Who is asking, and for what.
struct Asker {
  Caller caller;
  RequestKind kind = 0;
};

// What a failure says of other requests.
struct Setback {
  Breadth certain_for = Breadth::kind_of_request;  // these would have failed too
  Breadth possible_for = Breadth::route;           // these may have, if different ones keep failing
  bool is_refusal = true;                          // it left the request free to go elsewhere
  Duration took{0};
  Duration hint{0};
};

// How much the failures of a request that gives up on the upstream weigh.
struct GivingUp {
  std::optional<Breadth> conclusive_for;  // here they are evidence enough
  int discounted = 0;                     // so many of them are no evidence
};

// What a second run of a request would do.
enum class Repeat : std::uint8_t { harmless, known_by_key, harmful };

// Remembers for which of a route's requests the upstream is down or spent, so that they go straight to
// on_failure. One of them now and then is a trial, and any answer to one of the set ends its detour. Any
// thread may call it, and it takes no lock until an attempt has failed.
class Detours {
 public:
  enum class Way : std::uint8_t { usual, trial, detour };

  // Past this many, only the route as a whole is added.
  static constexpr std::size_t most_sets = 10'000;

  bool is_calm() const { return is_calm_.load(std::memory_order_relaxed); }
  Way choose_way(const Asker& asker, Repeat repeat, TimePoint now);
  void note_attempt(const Asker& asker, TimePoint now);
  void note_failure(const Asker& asker, const Setback& setback, TimePoint now);
  void note_answer(const Asker& asker, TimePoint now);
  void note_giving_up(const Asker& asker, const GivingUp& giving_up, TimePoint now);

 private:
  struct Record {
    FailureShare usual_failures{50};
    int streak = 0;
    // Since the streak began. Attempts that have not ended yet may be slow successes.
    std::uint64_t attempts = 0;
    std::uint64_t failures = 0;
    Scope last_to_fail = 0;  // which of the narrower sets
    bool has_detour = false;
    bool only_refuses = true;
    Duration trial_gap{0};
    TimePoint next_trial;
    // One kind of request that still fails must not take every trial, so the others have a clock of their
    // own.
    Scope kind_of_last_trial = 0;
    TimePoint next_spare_trial;

    void end_streak(TimePoint now);
    void put_off_trials(TimePoint until);
    bool is_regular_trial_due(bool is_harmless, TimePoint now) const;
    bool shows_outage(int least_streak, TimePoint now) const;
  };
  using Keys = std::array<Scope, 3>;

  static Keys keys_of(const Asker& asker);
  Record* find(Scope key);
  // Calls `change(record, breadth)` under the lock, for each of the asker's sets that has a record.
  template <class Change>
  void amend(const Asker& asker, TimePoint now, Change change);
  void forget_old(TimePoint now);

  std::mutex mutex_;
  std::unordered_map<Scope, Record> records_;
  TimePoint next_sweep_;
  std::atomic<bool> is_calm_ = true;
};

}  // namespace retry_proxy
