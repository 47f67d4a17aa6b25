#pragma once

#include <map>
#include <memory>
#include <span>

#include "policies/admission/target.hpp"
#include "policies/quota/division.hpp"
#include "policies/quota/quotas.hpp"

namespace retry_proxy {

// The fleet keeps time in rounds of the store's clock.
struct FleetRound {
  static constexpr Duration length{200};

  std::int64_t number = 0;  // the store's time over `length`
  TimePoint begins;         // on this proxy's clock
};

// One proxy's part in a fleet. As each round begins, every member posts a bulletin. Half way through, each
// reads them all and works out the same shares for the next round. One thread drives it.
class FleetMember {
 public:
  // The name is the same in every proxy that has this upstream or route. Only its hash is posted.
  template <class Part>
  using Named = std::vector<std::pair<std::string, std::shared_ptr<Part>>>;

  explicit FleetMember(std::uint64_t id);
  // Gives each part the whole of its quotas again.
  void leave(TimePoint now);
  void share(const Named<Quotas>& quotas, const Named<Target>& holding_targets, TimePoint now);

  std::string write(const FleetRound& round, TimePoint now);
  // Takes all of the round's bulletins, its own too. It passes over any that it cannot read.
  void read(const FleetRound& round, std::span<const std::string_view> bulletins, TimePoint now);
  void on_store_lost(TimePoint now);
  // As last seen, with this one.
  std::size_t members() const { return even_.members; }

 private:
  using CallerKey = std::pair<std::uint64_t, Scope>;
  struct Member {
    std::int64_t round = 0;  // in which it was last heard from
    Bulletin bulletin;
  };

  std::optional<double> phase_after(const CallerKey& key, const FleetRound& round) const;
  void divide_all(const FleetRound& round, TimePoint now);
  void allot(const CallerKey& key, std::span<const Demand> demands, TimePoint now);
  void take_pauses(const Bulletin& bulletin, TimePoint now);

  std::uint64_t id_;
  std::map<std::uint64_t, std::shared_ptr<Quotas>> quotas_;
  std::map<std::uint64_t, std::shared_ptr<Target>> targets_;
  std::map<std::uint64_t, Member> members_;  // their order gives their ranks
  Allotment even_;                           // for a caller that no member has told of
  std::map<CallerKey, Allotment> allotments_;
};

}  // namespace retry_proxy
