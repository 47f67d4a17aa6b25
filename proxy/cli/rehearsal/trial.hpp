#pragma once

#include <span>

#include "proxy/cli/rehearsal/scenarios.hpp"

// Plays the versions of one route's policy, and judges how each fared.
namespace retry_proxy::cli {

struct Figures {
  std::uint64_t requests = 0;
  std::uint64_t lost = 0;
  std::uint64_t handed_over = 0;                      // to on_failure
  std::vector<std::pair<Stop, std::uint64_t>> stops;  // of the lost, the commonest first
  double attempts = 0;                                // a request
  Duration p95{0};
  bool is_cut_short = false;  // then only the attempts are known, and not even those unless it multiplies
  bool loses = false;         // more than is unavoidable
  bool multiplies = false;
  bool is_by_choice = false;   // the losses are those of a route that is meant to fail at once
  bool needs_mending = false;  // the harm is worth a change to the file
  double harm = 0;             // zero if it does neither, or does so by choice

  bool operator==(const Figures&) const = default;
  std::uint64_t unserved() const { return lost + handed_over; }
  // Enough of them to be worth a change to the file.
  bool saves_requests_of(const Figures& before) const;
  // A hundredth more is put down to chance.
  bool loses_more_than(const Figures& before) const;
  // Requests take much longer, and none to speak of are saved by that.
  bool is_slower_than(const Figures& before) const;
  bool is_worse_than(const Figures& before) const;
};

// Bounds the time that a rehearsal takes. It counts the simulator's steps, so every machine gets as far.
struct Effort {
  std::uint64_t most = 0;
  std::uint64_t spent = 0;
  simulation::Progress progress;  // told of `spent`

  bool is_spent() const { return spent >= most; }
};

class Trial {
 public:
  Trial(std::span<const Scenario> scenarios, const simulation::Contender& route, Effort& effort);

  std::span<const Scenario> scenarios() const { return scenarios_; }
  const Effort& effort() const { return effort_; }
  bool applies(std::size_t scenario) const { return !scenarios_[scenario].needs_replicas || has_replicas_; }
  const Unavoidable& unavoidable(std::size_t scenario) const { return unavoidable_[scenario]; }

  // A scenario that does not apply has no requests.
  Figures play(const simulation::Contender& contender, std::size_t scenario);
  std::vector<Figures> play_all(const simulation::Contender& contender);

 private:
  std::span<const Scenario> scenarios_;
  Effort& effort_;
  bool has_replicas_;
  bool fails_at_once_;
  std::vector<Unavoidable> unavoidable_;
};

// How far a count of about this size strays by chance.
std::uint64_t leeway(std::uint64_t count);

}  // namespace retry_proxy::cli
