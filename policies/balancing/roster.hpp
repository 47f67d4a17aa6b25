#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "policies/balancing/judge.hpp"

namespace retry_proxy {

enum class EndpointState : std::uint8_t { healthy, ejected, unhealthy, unchecked };
std::string_view name_of(EndpointState state);

// An upstream's endpoints, and the choice among them for each attempt. All workers and routes share it, under
// its lock, and it outlives reloads. An upstream with one endpoint has no choice to make and never asks.
class Roster {
 public:
  // An endpoint that one attempt could go to.
  struct Candidate {
    Replica* replica = nullptr;
    int visits = 0;             // by this request
    bool is_ruled_out = false;  // this attempt has failed to connect to it
  };
  struct Choice {
    std::optional<std::size_t> candidate;  // absent if none will do
    bool awaits_check = false;             // then: one may, once its first health check is over
    bool was_unreachable = false;          // when it was last tried
    Elapsed patience{0};                   // after which such a request is late
    Claim claim;
  };
  struct Reading {
    ReplicaName name;
    EndpointState state = EndpointState::healthy;
    std::optional<TimePoint> since;  // its last change of state
    std::string cause;               // of that change
    std::uint64_t ejections = 0;
    bool lags = false;  // behind its peers at like requests, so that it gets fewer
  };
  // These run on any thread, under the lock, so they may only post a message or write to the log.
  using ChangeListener = std::function<void(const Reading&, const std::string& why)>;
  using Bell = std::function<void()>;

  explicit Roster(ChangeListener on_change = {});
  void configure(const Balancing& settings, bool has_health_check, TimePoint now);
  // The endpoint is known for as long as anybody holds such a pointer, which must not outlive the roster.
  std::shared_ptr<Replica> enlist(const ReplicaName& name, TimePoint now);

  Choice choose(std::span<const Candidate> candidates, const Errand& errand, TimePoint now);
  // The attempt waits for the proxy, as for a free connection, which says nothing of the endpoint.
  void on_delay(const Claim& claim);
  // The attempt was sent later than it was placed. Its reply time counts from now.
  void on_sent(Claim& claim, TimePoint now);
  // For an attempt that is unanswered at its `look_at`, which this moves on. Returns whether its endpoint
  // hangs while others serve.
  bool look(Claim& claim, TimePoint now);
  void report(const Claim& claim, Showing showing, TimePoint now, Sign sign = {});

  // The bell rings when there is a new endpoint to check.
  void set_check_bell(Bell bell);
  // An empty `fault` means that the check passed.
  void on_check(const ReplicaName& name, const std::string& fault, TimePoint now);

  bool is_in_service(const Replica& replica) const;
  std::vector<Reading> read() const;
  std::uint64_t ejections() const;

 private:
  // What a request can show of an endpoint.
  struct Suitability {
    std::size_t tier = 0;
    bool is_telling = false;
    bool is_best_for_trial = false;
  };
  struct Pick {
    std::optional<std::size_t> candidate;
    bool awaits_check = false;
    bool is_trial = false;
  };

  std::optional<std::size_t> pick_among_plain(std::span<const Candidate> candidates, std::size_t tier,
                                              TimePoint now) const;
  Pick weigh(std::span<const Candidate> candidates, const Suitability& request, TimePoint now);
  Health first_health_of(const ReplicaName& name) const;
  bool is_under_way(TimePoint now) const;
  void sum_up(Replica& replica, TimePoint now) const;
  bool note_fitness(const Errand& errand, bool is_telling, std::size_t tier);
  bool is_due_for_trial(const Replica& replica, std::size_t peers, TimePoint now) const;
  double cost_of(const Replica& replica, std::size_t tier, std::size_t peers, TimePoint now) const;
  bool has_sat_out(const Replica& replica, double rounds, std::size_t peers, TimePoint now) const;
  void announce(Replica& replica, const std::string& why, TimePoint now) const;

  ChangeListener on_change_;
  mutable std::mutex mutex_;
  Bell check_bell_;
  Replicas replicas_;
  Judge judge_;
  Balance balance_ = Balance::least_loaded;
  bool has_health_check_ = false;
  std::uint64_t replicas_ever_ = 0;
  std::uint64_t turns_ = 0;                                           // first attempts so far
  std::array<std::uint64_t, 3 * tier_count> last_turn_by_fitness_{};  // by stakes, and then by tier
  TimePoint first_turn_at_ = never;
};

}  // namespace retry_proxy
