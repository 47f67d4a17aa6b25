#include <doctest/doctest.h>

#include <cmath>
#include <map>
#include <utility>

#include "policies/balancing/roster.hpp"
#include "policies/random.hpp"

// Plays kinds of traffic that the simulator lacks against a roster of three, on a fake clock.
namespace retry_proxy {
namespace {

using namespace std::chrono_literals;

class Trio {
 public:
  explicit Trio(std::uint32_t seed) : random(seed) {
    for (int copy = 0; copy < 3; ++copy) {
      replicas_.push_back(roster.enlist({.copy = copy}, now));
      candidates_.push_back({replicas_.back().get()});
    }
  }

  // Sends a read, which is looked at as the proxy would until it ends so.
  void send(RequestKind kind, Elapsed takes, Showing showing = Showing::served) {
    const Claim claim = roster.choose(candidates_, {.kind = kind, .stakes = Stakes::read}, now).claim;
    schedule({claim, now + takes, showing});
  }
  void pass(Elapsed time) {
    const TimePoint end = now + time;
    while (!due_.empty() && due_.begin()->first <= end) {
      auto event = due_.extract(due_.begin());
      Flight& flight = event.mapped();
      now = event.key();
      if (now == flight.ends) {
        roster.report(flight.claim, flight.showing, now);
        continue;
      }
      if (roster.look(flight.claim, now) && !std::exchange(flight.is_covered, true)) ++covered;
      schedule(flight);
    }
    now = end;
  }
  void send_and_wait(RequestKind kind, Elapsed takes, Showing showing = Showing::served) {
    send(kind, takes, showing);
    pass(takes);
  }

  TimePoint now{1h};
  Random random;
  Roster roster;
  int covered = 0;

 private:
  struct Flight {
    Claim claim;
    TimePoint ends;
    Showing showing = Showing::served;
    bool is_covered = false;
  };

  void schedule(const Flight& flight) { due_.emplace(std::min(flight.ends, flight.claim.look_at), flight); }

  std::vector<std::shared_ptr<Replica>> replicas_;
  std::vector<Roster::Candidate> candidates_;
  std::multimap<TimePoint, Flight> due_;
};

TEST_CASE("a lone client's read that hangs is covered, though the endpoints fail or are late by chance") {
  for (const double share : {0.0, 0.02, 0.1}) {
    for (std::uint32_t seed = 0; seed < 20; ++seed) {
      CAPTURE(share);
      CAPTURE(seed);
      Trio trio(seed);
      for (int request = 0; request < 100; ++request) {
        const bool is_late = trio.random.fraction() < share;
        const bool fails = trio.random.fraction() < share;
        trio.send_and_wait(1, is_late ? 300ms : 20ms, fails ? Showing::failed : Showing::served);
      }
      trio.covered = 0;
      trio.send_and_wait(1, 10s);
      CHECK(trio.covered == 1);
    }
  }
}

TEST_CASE("a lone client's request is not covered if its kind has always been slow") {
  Trio trio(1);
  for (int round = 0; round < 10; ++round) {
    for (int request = 0; request < 20; ++request) trio.send_and_wait(1, 20ms);
    trio.send_and_wait(2, 25s);
  }
  CHECK(trio.covered == 0);
}

TEST_CASE("long polls that share their path with a few quick replies eject nobody") {
  constexpr double rate = 30;
  for (std::uint32_t seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    Trio trio(seed);
    for (const TimePoint end = trio.now + 1min; trio.now < end;) {
      trio.send(1, trio.random.fraction() < 0.95 ? 25s : trio.random.between(15ms, 25ms));
      trio.pass(std::chrono::ceil<Elapsed>(Seconds{-std::log(1 - trio.random.fraction()) / rate}));
    }
    CHECK(trio.roster.ejections() == 0);
  }
}

}  // namespace
}  // namespace retry_proxy
