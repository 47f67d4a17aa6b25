#pragma once

#include <functional>

#include "policies/balancing/tiers.hpp"
#include "policies/policy.hpp"

namespace retry_proxy {

// Judges an upstream's endpoints against each other: hands out strikes, ejects, and lets back in. An endpoint
// is ejected only when a peer has since served what it failed at, so one always remains.
class Judge {
 public:
  // Is told when an endpoint is ejected or returns, with the cause in words.
  using Listener = std::function<void(Replica&, const std::string& why, TimePoint now)>;

  Judge(Replicas& replicas, Listener listener) : replicas_(replicas), listener_(std::move(listener)) {}
  void configure(const Balancing& balancing, TimePoint now);

  // Numbers a new attempt, and begins to wait for its answer.
  Claim begin(Replica& replica, const Errand& errand, bool is_trial, TimePoint now);
  bool look(Claim& claim, TimePoint now);
  void hear(Claim claim, Showing showing, TimePoint now);
  // Acts on what time and the peers' attempts have shown. `in_service` counts those that are not ejected.
  void review(Replica& replica, std::size_t in_service, TimePoint now);
  // For an endpoint that has come back by other means.
  void forgive(Replica& replica, TimePoint now) const;

  // Whether a failure of this request would say something about the endpoint that it went to.
  bool is_telling(RequestKind kind) const { return !kinds_.fails_everywhere(kind); }
  // How many of its strikes are more than would eject it, leaving out those that chance explains.
  double excess_strikes(const Replica& replica) const;
  std::size_t tier_of(RequestKind kind) const { return kinds_.tier_of(kind); }
  const UsualPace& usual_pace(std::size_t tier) const { return tiers_[tier]; }
  Duration warm_up() const { return warm_up_; }
  std::uint64_t ejections() const { return ejections_; }

 private:
  static constexpr double chance_worth_relapse = 0.02;
  // A collector's pause makes everything late for a moment, and ejection for that would only waste capacity.
  static constexpr Duration longest_pause{1'000};

  void note_silence(Replica& replica, TimePoint now);
  void note_success(const Claim& claim, TimePoint now);
  // Returns false if the request is to blame.
  bool note_strike(Replica& replica, std::uint64_t attempt, const Strike& strike, Elapsed took,
                   TimePoint now);
  void add_failed_load(const Claim& claim, double weight, Elapsed took, TimePoint now) const;
  void fail_trial(Replica& replica, TimePoint began) const;

  void write_off(Replica& replica) const;

  bool is_stuck(const Claim& claim, TimePoint now) const;
  bool is_silent_beside_idle_peers(const Claim& claim, Elapsed waited) const;
  bool has_earned_ejection(const Replica& replica) const;
  bool is_alone_in_trouble(const Strikes& strikes) const;
  bool is_contradicted(const Strikes& strikes) const;
  double chance_of(const Replica& replica, int strikes) const;
  double least_lateness_of_peers(const Replica& replica) const;
  Conduct conduct_of_peers(const Replica& replica) const;
  void eject(Replica& replica, double strike_share, const std::string& why, TimePoint now);
  Duration time_out_for(const Replica& replica) const;
  void readmit(Replica& replica, const std::string& why, TimePoint now);

  Replicas& replicas_;
  Listener listener_;
  std::optional<EjectSettings> settings_;
  Duration warm_up_{0};
  RequestKinds kinds_;
  Tiers tiers_{replicas_, kinds_};
  std::uint64_t attempts_ = 0;
  std::uint64_t last_served_ = 0;  // the latest attempt that was served in good time
  TimePoint last_served_at_;
  // These three are about the last few dozen attempts of the endpoints in service.
  double recent_bad_share_ = 0;
  double recent_chance_share_ = 0;  // strikes that a success followed
  std::size_t bad_in_a_row_ = 0;
  std::uint64_t ejections_ = 0;
};

// What the endpoint's recent failures add to its attempts in flight.
double failed_load_of(const Replica& replica, TimePoint now);

}  // namespace retry_proxy
