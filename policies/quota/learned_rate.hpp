#pragma once

#include <cstdint>
#include <optional>

#include "policies/quota/send_log.hpp"
#include "policies/quota/spacing.hpp"

namespace retry_proxy {

// Finds a provider's rate from its refusals alone. A refusal ends a run of attempts. What the run got
// through, over its time with the wait that followed, is a rate that the provider allows, and its pace at the
// end is one that it does not. The next run begins near the first, and climbs towards and past the second.
class LearnedRate {
 public:
  struct Refusal {
    TimePoint sent;
    std::optional<TimePoint> hint_ends;
    double senders = 1;         // the proxies that will try again after it
    double pace = 0;            // that it was sent at, if no rate had been learned
    bool is_stated = false;     // that pace is the one that the provider is said to allow
    bool may_be_stray = false;  // the provider is known to refuse for other reasons too
  };

  void on_refusal(const Refusal& refusal, const SendLog& log, TimePoint now);
  // Call it before the attempts are logged. Only attempts that had to wait show a need for more.
  // Returns whether a trial has just shown that the refusal before it was not for the rate.
  bool on_send(double count, bool has_waited, const SendLog& log, TimePoint now);

  TimePoint shut_until() const { return shut_until_; }
  // For the attempt that has `ahead` others before it. With any ahead it errs on the early side.
  TimePoint turn(double ahead, TimePoint now) const;
  std::optional<double> rate() const { return rate_ > 0 ? std::optional(rate_) : std::nullopt; }
  bool binds() const { return runs_ > 0; }
  // Whether a refusal of the attempt sent then needs no second witness.
  bool expects_refusal(TimePoint sent) const {
    return is_waiting_ || sent == run_began_ || trial_ == Trial::of_pace;
  }
  // Whether the last refusal showed only that a wait or a pace of its own guessing was wrong.
  bool has_guessed_wrong() const { return is_waiting_ && was_guess_; }

 private:
  // A run may go faster than the last one allows for, to settle a doubt at the price of a refusal.
  enum class Trial : std::uint8_t {
    none,
    of_pace,   // a provider that allows no burst has refused the pace rather than the count
    of_limit,  // a stray refusal or an incident is no limit at all
  };
  struct Run {
    TimePoint began;
    TimePoint refused;
    double count = 0;
    double pace = 0;  // at its end
    bool is_short = false;
    bool has_hint = false;
    bool was_trial = false;
  };

  void end_run(const Refusal& refusal, const SendLog& log);
  Seconds guess_wait(TimePoint now) const;
  double climb_length() const;
  void begin_run(const SendLog& log, TimePoint now);
  double rate_of_last_run(const SendLog& log, TimePoint now) const;
  void choose_trial(double last_count);
  bool is_in_doubt(double at_end);
  // In a large fleet each bold try would cost a refusal for every member.
  bool is_crowded() const { return senders_ > 4 && !is_stated_; }

  // The runs so far.
  std::uint64_t runs_ = 0;
  Run last_;                      // that got anything through
  std::uint64_t small_runs_ = 0;  // in a row
  TimePoint small_runs_began_;
  double highest_end_ = 0;  // of the rates that they have lately ended at
  Seconds horizon_{1};      // what is known of the length of the provider's window
  Seconds cycle_{0};        // from the start of one to the next, where a long wait comes between

  // The latest refusal, and the wait after it.
  double senders_ = 1;
  bool is_stated_ = false;
  bool may_be_stray_ = false;
  bool was_guess_ = false;
  bool is_waiting_ = false;
  TimePoint trouble_began_;         // the first of the refusals that have come close together
  TimePoint reacted_at_ = at_once;  // refusals of attempts from before this are no news
  TimePoint shut_until_ = at_once;
  Seconds refusal_time_{0};
  Seconds last_wait_{0};

  // The present run.
  TimePoint run_began_ = at_once;
  TimePoint last_needed_;  // when an attempt last waited for it
  Trial trial_ = Trial::none;
  double before_trial_ = 0;  // the rate that it set out to disprove
  double to_disprove_ = 0;   // the attempts within the horizon that would do so
  double low_ = 0;
  double high_ = 0;
  double climb_ = 0;  // from 0 at `low_` to 1 at `high_`, and on
  double rate_ = 0;   // zero: none is known
  Spacing spacing_;
};

}  // namespace retry_proxy
