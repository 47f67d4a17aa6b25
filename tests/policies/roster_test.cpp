#include "policies/balancing/roster.hpp"

#include <doctest/doctest.h>

#include <deque>
#include <set>

#include "policies/random.hpp"

namespace retry_proxy {
namespace {

using namespace std::chrono_literals;

constexpr Errand a_get{.kind = 1, .stakes = Stakes::read};
constexpr Errand a_post{.kind = 2};

// A roster on a fake clock, whose endpoints behave as the test says.
class Fleet {
 public:
  struct Behaviour {
    Showing showing = Showing::served;
    Duration takes = 20ms;
  };

  explicit Fleet(std::size_t size = 3) {
    while (replicas.size() < size) add();
  }

  void add() {
    replicas.push_back(roster.enlist(name(replicas.size()), now));
    candidates.push_back({replicas.back().get()});
    behaviours.emplace_back();
  }
  static ReplicaName name(std::size_t number) { return {.copy = static_cast<int>(number)}; }
  Roster::Choice place(const Errand& errand = a_get) { return roster.choose(candidates, errand, now); }

  // Sends one request and waits for its end. Returns where it went.
  std::size_t send(const Errand& errand = a_get, std::optional<Showing> showing = {}) {
    const Roster::Choice choice = place(errand);
    const Behaviour& behaviour = behaviours.at(choice.candidate.value());
    now += behaviour.takes;
    roster.report(choice.claim, showing.value_or(behaviour.showing), now);
    return *choice.candidate;
  }
  // Returns how many went to each.
  std::vector<int> send_many(int count, const Errand& errand = a_get) {
    std::vector<int> shares(replicas.size());
    for (int i = 0; i < count; ++i) ++shares[send(errand)];
    return shares;
  }
  Duration time_until_sent_to(std::size_t number) {
    const TimePoint start = now;
    while (send() != number) REQUIRE(now < start + 5min);
    return std::chrono::round<std::chrono::seconds>(now - start);
  }
  void eject(std::size_t number) {
    behaviours[number].showing = Showing::failed;
    for (int sent = 0; !is_ejected(number); ++sent, send()) REQUIRE(sent < 200);
  }
  bool is_ejected(std::size_t number) const { return roster.read()[number].state == EndpointState::ejected; }
  void check(std::size_t number, const std::string& fault = "") { roster.on_check(name(number), fault, now); }

  TimePoint now{1h};
  std::vector<std::string> log;
  Roster roster{[this](const Roster::Reading& reading, const std::string& why) {
    log.push_back(std::to_string(reading.name.copy) + " " + std::string(name_of(reading.state)) + ": " + why);
  }};
  std::vector<std::shared_ptr<Replica>> replicas;
  std::vector<Roster::Candidate> candidates;
  std::vector<Behaviour> behaviours;
};

TEST_CASE_FIXTURE(Fleet, "equal, idle endpoints take turns, though their replies vary") {
  Random random(3);
  for (std::size_t request = 0; request < 600; ++request) {
    for (Behaviour& behaviour : behaviours) behaviour.takes = random.between(10ms, 30ms);
    REQUIRE(send() == request % 3);
  }
}

TEST_CASE_FIXTURE(Fleet, "an endpoint with an attempt in flight is passed over, except by round_robin") {
  place();
  SUBCASE("least_loaded") { CHECK(std::vector{send(), send(), send()} == std::vector<std::size_t>{1, 2, 1}); }
  SUBCASE("round_robin") {
    roster.configure({.balance = Balance::round_robin}, false, now);
    CHECK(std::vector{send(), send(), send()} == std::vector<std::size_t>{1, 2, 0});
  }
}

TEST_CASE_FIXTURE(Fleet, "a slower endpoint gets fewer requests, and its share back when it speeds up") {
  behaviours[0].takes = 65ms;
  send_many(60);
  const int while_slow = send_many(300)[0];
  CHECK((while_slow > 0 && while_slow < 30));
  behaviours[0].takes = 20ms;
  send_many(60);
  CHECK(send_many(300)[0] == 100);
  CHECK(log.empty());
}

TEST_CASE("an endpoint that gets far faster draws more requests, and has no other ejected as slow") {
  for (const std::size_t size : {2, 3, 4}) {
    Fleet fleet(size);
    for (auto& behaviour : fleet.behaviours) behaviour.takes = 200ms;
    fleet.send_many(100);
    fleet.behaviours[0].takes = 10ms;
    CHECK(fleet.send_many(2'000)[0] > 1'800);
    CHECK(fleet.log.empty());
    for (auto& behaviour : fleet.behaviours) behaviour.takes = 10ms;
    fleet.send_many(3'000);
    CHECK(fleet.send_many(60)[0] == 60 / static_cast<int>(size));
  }
}

TEST_CASE_FIXTURE(Fleet, "long polls are load to each other, and none to quick requests") {
  const Errand poll{.kind = 7, .stakes = Stakes::read};
  send_many(30);
  Claim parked = place(poll).claim;
  send_many(30);
  CHECK_FALSE(roster.look(parked, now));
  CHECK(send_many(30) == std::vector{10, 10, 10});
  const std::set others{*place(poll).candidate, *place(poll).candidate};
  CHECK(others == std::set<std::size_t>{1, 2});
  CHECK(send_many(300) == std::vector{100, 100, 100});
  // Its answer, when it comes, does not make a slow endpoint look usual.
  roster.report(parked, Showing::served, now);
  behaviours[2].takes = 400ms;
  CHECK(send_many(200)[2] <= 5);
  CHECK(is_ejected(2));
}

TEST_CASE("failed trials always count, even where all requests are of one kind") {
  Fleet fleet(5);
  fleet.behaviours[0].showing = fleet.behaviours[1].showing = Showing::failed;
  fleet.send_many(100, a_post);
  REQUIRE((fleet.is_ejected(0) && fleet.is_ejected(1)));
  fleet.now += 6s;
  const std::vector<int> shares = fleet.send_many(100, a_post);
  CHECK(shares[0] + shares[1] == 2);
}

TEST_CASE_FIXTURE(Fleet, "ejection holds when every health check fails, and beside a path that fails") {
  SUBCASE("checks") {
    roster.configure({}, true, now);
    for (std::size_t number = 0; number < 3; ++number) check(number, "status 404");
  }
  SUBCASE("path") { behaviours[1].showing = Showing::failed; }
  behaviours[0].showing = Showing::failed;
  send_many(50);
  const std::uint64_t ejections = roster.ejections();
  for (int round = 0; round < 10; ++round) {
    for (int burst = 0; burst < 8; ++burst) send({.kind = 9}, Showing::failed);
    REQUIRE(send_many(10)[0] == 0);
  }
  CHECK((ejections > 0 && roster.ejections() == ejections));
}

TEST_CASE_FIXTURE(Fleet, "an attempt is stuck at a silent endpoint though nothing follows it") {
  send_many(30);
  Claim read = place().claim;
  send_many(2);
  candidates[1].is_ruled_out = candidates[2].is_ruled_out = true;
  Claim write = place({.kind = 1, .stakes = Stakes::resendable}).claim;
  REQUIRE(write.replica == read.replica);
  CHECK_FALSE(roster.look(read, now += 500ms));
  CHECK(roster.look(read, now += 600ms));
  CHECK(roster.look(write, now));
}

TEST_CASE_FIXTURE(Fleet, "an endpoint that answers with errors at once draws no more than its share") {
  roster.configure({.eject = std::nullopt}, false, now);
  Showing error = Showing::failed;
  SUBCASE("500") {}
  SUBCASE("404") { error = Showing::declined; }
  send_many(30);
  std::deque<Claim> in_flight;
  int drawn = 0;
  for (int request = 0; request < 3'000; ++request, now += 200us) {
    const Roster::Choice choice = place();
    choice.candidate == 0 ? roster.report(choice.claim, error, now) : in_flight.push_back(choice.claim);
    drawn += choice.candidate == 0 ? 1 : 0;
    for (; !in_flight.empty() && in_flight.front().since + 20ms <= now; in_flight.pop_front())
      roster.report(in_flight.front(), Showing::served, now);
  }
  CHECK(drawn <= (error == Showing::failed ? 30 : 1'050));
  CHECK(log.empty());
}

TEST_CASE_FIXTURE(Fleet, "an endpoint is ejected after exactly that many failures in a row") {
  for (const Balance balance : {Balance::least_loaded, Balance::round_robin}) {
    for (const int after : {1, 3, 5}) {
      Fleet fleet;
      fleet.roster.configure({balance, EjectSettings{after, 1min}}, false, fleet.now);
      fleet.behaviours[1].showing = Showing::failed;
      CHECK(fleet.send_many(300)[1] == after);
      CHECK(fleet.is_ejected(1));
    }
  }
  eject(0);
  CHECK(log == std::vector<std::string>{"0 ejected: 3 attempts in a row failed"});
}

TEST_CASE_FIXTURE(Fleet, "its time out doubles at each relapse, up to a limit, and is forgotten in time") {
  eject(0);
  for (const Duration time_out : {5s, 10s, 20s, 20s}) CHECK(time_until_sent_to(0) == time_out);
  behaviours[0] = {};
  time_until_sent_to(0);
  CHECK(log.back() == "0 healthy: it served a trial request");
  Duration expected = 20s;
  SUBCASE("it fails again soon") { send_many(300); }
  SUBCASE("it fails again much later") {
    send_many(3'000);
    expected = 5s;
  }
  eject(0);
  CHECK(time_until_sent_to(0) == expected);
}

TEST_CASE_FIXTURE(Fleet, "trials that are refused at once do not thin out, and those that take long do") {
  eject(0);
  behaviours[0] = {Showing::unreachable, 1ms};
  for (int trial = 0; trial < 4; ++trial) CHECK(time_until_sent_to(0) == 5s);
  behaviours[0].takes = 200ms;
  for (const Duration time_out : {5s, 10s, 20s}) CHECK(time_until_sent_to(0) == time_out);
}

TEST_CASE_FIXTURE(Fleet, "a trial is one request, and a resendable one if there is any") {
  eject(0);
  now += 5s;
  CHECK(send_many(10, a_post)[0] == 0);
  SUBCASE("one comes") {
    CHECK(place().candidate == 0);
    CHECK(send_many(3)[0] == 0);
  }
  SUBCASE("none does") { CHECK(send_many(30, a_post)[0] == 1); }
}

TEST_CASE_FIXTURE(Fleet, "a new or returning endpoint gets its share gradually") {
  send_many(100);
  std::size_t newcomer = 0;
  SUBCASE("new") {
    add();
    newcomer = 3;
  }
  SUBCASE("returning") {
    eject(0);
    behaviours[0] = {};
    time_until_sent_to(0);
  }
  const int share = 60 / static_cast<int>(replicas.size());
  CHECK(send_many(60)[newcomer] < share / 4);
  const int later = send_many(60)[newcomer] + send_many(60)[newcomer];
  CHECK((later > share / 3 && later < 2 * share));
  send_many(90);
  CHECK(send_many(60)[newcomer] == share);
}

TEST_CASE_FIXTURE(Fleet, "warm_up sets how long that takes, also for an endpoint that is warming up") {
  roster.configure({.warm_up = 1min}, false, now);
  send_many(100);
  add();
  send_many(300);
  CHECK(send_many(60)[3] < 4);
  roster.configure({.warm_up = 0s}, false, now);
  CHECK(send_many(60)[3] == 15);
  eject(0);
  behaviours[0] = {};
  time_until_sent_to(0);
  CHECK(send_many(60)[0] == 15);
}

TEST_CASE_FIXTURE(Fleet, "when all fail none is ejected, and one that was comes back") {
  send_many(30);
  SUBCASE("at once") {}
  SUBCASE("one after another") {
    eject(0);
    eject(1);
  }
  for (Behaviour& behaviour : behaviours) behaviour.showing = Showing::failed;
  send_many(60);
  for (int request = 0; request < 100; ++request, send())
    REQUIRE_FALSE((is_ejected(0) || is_ejected(1) || is_ejected(2)));
}

TEST_CASE("a path that fails everywhere ejects nobody, whatever the rhythm of its requests") {
  for (const std::size_t size : {2, 3, 4}) {
    for (int period = 2; period <= 8; ++period) {
      for (const int burst : {1, 5}) {
        Fleet fleet(size);
        for (int request = 0; request < 600; ++request) {
          const bool is_broken = request / burst % period == 0;
          is_broken ? fleet.send({.kind = 9, .stakes = Stakes::read}, Showing::failed) : fleet.send(a_post);
        }
        CHECK_MESSAGE(fleet.log.empty(), size, " ", period, " ", burst);
      }
    }
  }
}

TEST_CASE_FIXTURE(Fleet, "an endpoint that fails every other request is ejected as worse than its peers") {
  for (int request = 0, turns = 0; request < 300 && log.empty(); ++request) {
    if (send() == 0) behaviours[0].showing = ++turns % 2 == 0 ? Showing::served : Showing::failed;
  }
  REQUIRE(log.size() == 1);
  CHECK(log[0].ends_with("of its attempts fail or are late, against 0% at its peers"));
  // The others buckle under its load.
  for (int request = 0; request < 100; ++request)
    send(a_get, request % 4 == 0 ? Showing::served : Showing::failed);
  CHECK(log.at(1) == "0 healthy: the other endpoints do no better");
}

TEST_CASE_FIXTURE(Fleet, "what hangs is covered once a second attempt hangs too, and then written off") {
  send_many(30);
  Claim stuck = place().claim;
  CHECK(send_many(8, a_post)[0] == 0);
  CHECK_FALSE(roster.look(stuck, now));
  send_many(5, a_post);
  Roster::Choice trial = place();
  REQUIRE(trial.candidate == 0);
  send_many(12);
  SUBCASE("the trial hangs") {
    CHECK(roster.look(trial.claim, now));
    CHECK(roster.look(stuck, now));
  }
  SUBCASE("it recovers, but never answers those two") {
    time_until_sent_to(0);
    CHECK(send_many(30)[0] == 10);
  }
}

TEST_CASE_FIXTURE(Fleet, "nothing is covered while every endpoint is slow") {
  send_many(30);
  std::vector<Claim> claims;
  for (int request = 0; request < 30; ++request, now += 100ms) claims.push_back(place().claim);
  for (Claim& claim : claims) CHECK_FALSE(roster.look(claim, now));
  CHECK(log.empty());
}

TEST_CASE_FIXTURE(Fleet, "a pause of half a second ejects nobody, and lasting slowness does") {
  send_many(30);
  std::multimap<TimePoint, Claim> due;
  const auto play = [&](Duration length, auto reply_time_of_first) {
    for (const TimePoint end = now + length; now < end; now += 1ms) {
      const Roster::Choice choice = place();
      due.emplace(now + (choice.candidate == 0 ? reply_time_of_first(end) : Elapsed{20ms}), choice.claim);
      for (; due.begin()->first <= now; due.erase(due.begin()))
        roster.report(due.begin()->second, Showing::served, now);
    }
  };
  play(500ms, [&](TimePoint end) { return end + 20ms - now; });
  play(2s, [](TimePoint) { return Elapsed{20ms}; });
  CHECK(log.empty());
  play(3s, [](TimePoint) { return Elapsed{400ms}; });
  CHECK(is_ejected(0));
}

TEST_CASE_FIXTURE(Fleet, "a wait in the proxy, or a client that soon leaves, is held against no endpoint") {
  send_many(30);
  for (int round = 0; round < 20; ++round) {
    const Roster::Choice choice = place();
    roster.on_delay(choice.claim);
    send_many(50);
    roster.report(choice.claim, Showing::nothing, now);
    send(a_get, Showing::abandoned);
  }
  CHECK(log.empty());
  CHECK(send_many(30, a_post) == std::vector{10, 10, 10});
}

TEST_CASE_FIXTURE(Fleet, "an ejected endpoint is the last resort of an attempt that cannot connect") {
  eject(0);
  candidates[1].is_ruled_out = candidates[2].is_ruled_out = true;
  behaviours[0] = {};
  CHECK(send({.kind = 2, .is_first = false}) == 0);
  CHECK_FALSE(is_ejected(0));
}

TEST_CASE_FIXTURE(Fleet, "only endpoints that have passed their check are used, while there is one") {
  roster.configure({}, true, now);
  check(0, "status 503");
  CHECK(place().awaits_check);
  check(1);
  CHECK(send_many(20) == std::vector{0, 20, 0});
  candidates[1].is_ruled_out = true;
  CHECK_FALSE(place().candidate);
  candidates[1].is_ruled_out = false;
  check(1, "status 503");
  check(2, "status 503");
  CHECK(std::ranges::min(send_many(30)) >= 9);
  check(0);
  CHECK(send_many(20) == std::vector{20, 0, 0});
  CHECK(log.front() == "0 unhealthy: its health check failed: status 503");
  CHECK(log.back() == "0 healthy: it passed its health check");
}

TEST_CASE_FIXTURE(Fleet, "new settings keep what is known, and an endpoint goes with its last holder") {
  eject(0);
  roster.configure({.balance = Balance::round_robin}, false, now);
  CHECK(is_ejected(0));
  roster.configure({.eject = std::nullopt}, false, now);
  CHECK_FALSE(is_ejected(0));
  const auto second_holder = roster.enlist(name(2), now);
  replicas.clear();
  CHECK(roster.read().size() == 1);
}

TEST_CASE("whatever happens, an endpoint stays in service, and all return once they are well") {
  Random random(8);
  for (int round = 0; round < 60; ++round) {
    CAPTURE(round);
    Fleet fleet(2 + random.below(5));
    std::vector<Claim> open;
    for (int step = 0; step < 1'500; ++step) {
      fleet.now += random.between(0ms, 30ms);
      if (step % 200 == 0) {
        for (auto& behaviour : fleet.behaviours)
          behaviour.showing = random.below(2) == 0 ? Showing::served : static_cast<Showing>(random.below(6));
      }
      const Roster::Choice choice =
          fleet.place({random.below(3), static_cast<Stakes>(random.below(3)), random.below(5) > 0});
      REQUIRE(choice.candidate);
      if (random.below(20) == 0) {
        open.push_back(choice.claim);
      } else {
        fleet.roster.report(choice.claim, fleet.behaviours[*choice.candidate].showing, fleet.now);
      }
      REQUIRE(std::ranges::count(fleet.roster.read(), EndpointState::healthy, &Roster::Reading::state) > 0);
    }
    for (const Claim& claim : open) fleet.roster.report(claim, Showing::abandoned, fleet.now);
    for (auto& behaviour : fleet.behaviours) behaviour = {};
    fleet.send_many(1'500);
    CHECK(std::ranges::min(fleet.send_many(60)) == 60 / std::ssize(fleet.replicas));
  }
}

TEST_CASE("ids in a path do not make another kind of request") {
  CHECK(kind_of("GET", "/orders/17/items") == kind_of("GET", "/orders/a9f3/items"));
  CHECK(kind_of("GET", "/orders/17") != kind_of("GET", "/users/17"));
  CHECK(kind_of("GET", "/orders") != kind_of("POST", "/orders"));
}

TEST_CASE("an endpoint is blamed for errors of the server, whether or not they are retried") {
  const auto showing = [](const Evidence& evidence) {
    return showing_of(assess({.retry_on = {}}, evidence, {}), evidence.status,
                      evidence.grpc_status.value_or(0));
  };
  CHECK(showing({.status = 200}) == Showing::served);
  CHECK(showing({.status = 404}) == Showing::declined);
  CHECK(showing({.status = 200, .grpc_status = 5}) == Showing::declined);
  CHECK(showing({.status = 200, .grpc_status = 13}) == Showing::failed);
  CHECK(showing({.status = 500}) == Showing::failed);
  CHECK(showing({.status = 504}) == Showing::failed);
  CHECK(showing({.fault = Fault::reset}) == Showing::failed);
  CHECK(showing({.fault = Fault::refused, .sent = false}) == Showing::unreachable);
}

}  // namespace
}  // namespace retry_proxy
