#pragma once

#include <random>

#include "tests/status/stage.hpp"

namespace retry_proxy::status {

struct Workload {
  double rate = 5;  // a second, at random
  Duration quick = 5ms;
  double slow_share = 0;
  Duration slow = 1'500ms;
  int endpoints = 1;
};

// One route's random traffic, through a real roster, to endpoints that a test can make slow or hang.
class Service : public Stage {
 public:
  Service(const Workload& workload, unsigned seed)
      : workload_(workload), random_(seed), is_watched_(seed % 2 == 0) {
    add_upstream("app", workload.endpoints);
    add_route("shop").endpoints = readings.upstreams[0].endpoints;
    for (int i = 0; i < workload.endpoints; ++i) {
      replicas_.push_back(roster_.enlist({.address = std::to_string(i)}, {}));
      candidates_.push_back({replicas_.back().get()});
    }
    delays.resize(replicas_.size());
  }
  void stop_ejecting() { roster_.configure({.eject = std::nullopt}, false, clock()); }

  void run(Duration time) {
    for (const Duration end = readings.uptime + time; readings.uptime < end;) {
      // An open page looks every second.
      readings.uptime += is_watched_ ? 1s : step_length;
      while (true) {
        const bool ends_first = !endings_.empty() && endings_.begin()->first < next_arrival_;
        if ((ends_first ? endings_.begin()->first : next_arrival_) >= clock()) break;
        ends_first ? finish() : arrive();
      }
      for (const Roster::Reading& replica : roster_.read()) {
        EndpointReading& reading = endpoint(std::stoul(replica.name.address));
        reading.state = replica.state;
        reading.ejections = replica.ejections;
        reading.lags = replica.lags;
      }
      chronicle.sample(readings);
    }
  }

  std::vector<Duration> delays;  // added to each endpoint's replies
  Duration patience = 1h;        // of the clients
  double fickle_share = 0;       // of them, who leave at any moment

 private:
  struct Request {
    std::size_t place = 0;
    Claim claim;
    Duration took{0};
    bool is_answered = true;
  };

  TimePoint clock() const { return TimePoint() + readings.uptime; }
  double chance() { return (static_cast<double>(random_()) + 0.5) / 0x1p32; }

  void arrive() {
    const TimePoint now = next_arrival_;
    next_arrival_ += std::chrono::ceil<Elapsed>(Seconds(-std::log(chance()) / workload_.rate));
    const bool is_slow = chance() < workload_.slow_share;
    Request request;
    if (replicas_.size() > 1) {
      const Roster::Choice choice = roster_.choose(candidates_, {.kind = is_slow ? 2U : 1U}, now);
      request = {choice.candidate.value(), choice.claim};
    }
    const auto needs =
        std::chrono::ceil<Duration>((is_slow ? workload_.slow : workload_.quick) * (0.7 + 0.6 * chance())) +
        delays[request.place];
    request.took =
        std::min(chance() < fickle_share ? std::chrono::floor<Duration>(needs * chance()) : needs, patience);
    request.is_answered = request.took == needs;
    ++endpoint(request.place).in_flight;
    endings_.emplace(now + request.took, request);
  }

  void finish() {
    const auto [now, request] = *endings_.begin();
    endings_.erase(endings_.begin());
    if (request.claim.replica != nullptr)
      roster_.report(request.claim, request.is_answered ? Showing::served : Showing::abandoned, now);
    --endpoint(request.place).in_flight;
    serve(1, 0, request.took);
    if (request.is_answered) return attempt(request.place, 1, 0, request.took);
    abandon(request.place, 1);
    ++counts().left_unanswered;
  }

  Workload workload_;
  std::mt19937 random_;
  bool is_watched_;
  Roster roster_;
  std::vector<std::shared_ptr<Replica>> replicas_;
  std::vector<Roster::Candidate> candidates_;
  TimePoint next_arrival_;
  std::multimap<TimePoint, Request> endings_;
};

}  // namespace retry_proxy::status
