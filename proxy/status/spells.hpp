#pragma once

#include "proxy/status/history.hpp"

// Follows troubles as they begin and end.
namespace retry_proxy::status {

// Trouble that is back within this many steps has never been away.
inline constexpr Step least_lull = 3;

// One look at the counters. The step's counts grow from look to look, until one ends it.
struct Look {
  Step step = 0;
  bool ends_step = false;
  Duration uptime{0};
};

// One stretch of one kind of trouble. Its times are uptimes.
struct Spell {
  std::string_view kind;  // static storage
  std::string evidence;
  Duration since{0};
  Duration until{0};     // so far
  bool is_grave = true;  // a problem, and not just a notice
  Sign sign;             // of an endpoint's last failure in it
  bool was_ejected = false;
  bool is_over = false;
};

// The spells of one route, endpoint or queue. One that is over never changes, and is kept for ten minutes.
class Spells {
 public:
  // Begins the spell of that kind, or brings it up to date.
  void note(Spell spell);
  void end(std::string_view kind);
  void note_ejection();
  void forget_old(Duration uptime);

  const Spell* present(std::string_view kind) const;
  // Oldest first.
  std::span<const Spell> all() const { return spells_; }

 private:
  std::vector<Spell> spells_;
};

// Finds the runs of steps in which some share of the requests or attempts were bad.
class ShareWatch {
 public:
  struct Rule {
    double share = 0;
    std::uint64_t least_bad = 0;
    Step least_steps = 1;
    Step longest_idle = 12;  // with no bad one, however little the traffic
  };
  struct Sample {
    std::uint64_t bad = 0;
    std::uint64_t all = 0;
    double sum = 0;  // of anything else that is to be added up over the bad steps
  };
  struct Run {
    Step first = 0;
    Step last = 0;
    Sample during;
    std::uint64_t good_since = 0;
    bool is_spell = false;

    Spell as_spell(std::string_view kind, std::string evidence, const Look& look) const;
  };

  // Returns the run if it is a spell. Only a look that ends the step can tell that there is none.
  std::optional<Run> see(const Look& look, Sample in_step, const Rule& rule);
  // Forgets the run, and what the step has had so far.
  void dismiss(const Sample& in_step);

 private:
  Run run_;  // as of the last step that has ended
  Sample dismissed_;
};

inline constexpr ShareWatch::Rule rule_of_failures{.share = 0.05, .least_bad = 3};

}  // namespace retry_proxy::status
