#include "policies/simulation/fleet.hpp"

#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

constexpr Caller one_key{7, 7};

std::vector<Allotment> divided(const std::vector<CallerNews>& all_news) {
  std::vector<Bulletin::CallerEntry> entries(all_news.size());
  std::vector<Demand> demands;
  for (std::size_t rank = 0; rank < all_news.size(); ++rank) {
    entries[rank].news = all_news[rank];
    if (all_news[rank].rate > 0) demands.push_back({rank, &entries[rank]});
  }
  std::vector<Allotment> allotments(all_news.size());
  for (std::size_t rank = 0; rank < all_news.size(); ++rank)
    allotments[rank] = divide(demands, {.members = all_news.size(), .rank = rank}, FleetRound::length);
  return allotments;
}

struct FourProxies {
  void run_until(TimePoint time) {
    while (fleet.next_step() <= time) fleet.step();
    now = time;
  }
  std::optional<Pass> send(std::size_t proxy) {
    return fleet.proxies()[proxy].quotas->queue().pass_if_well({.caller = one_key}, now);
  }

  simulation::Fleet fleet{{.proxies = 4}, {.rate = Rate{20, 1s}}};
  TimePoint now;
};

TEST_CASE("a member that wants little gets that, and the hungry ones share the rest") {
  const auto parts = divided(
      {{.recent_rate = 8, .rate = 100}, {.waiting = 900, .rate = 100}, {}, {.waiting = 20, .rate = 100}});
  CHECK(parts[0].share() == doctest::Approx(0.1));
  CHECK(parts[1].share() == doctest::Approx(0.45));
  CHECK(parts[2].share() == 0);
  CHECK(parts[3].share() == doctest::Approx(0.45));
  CHECK(!parts[0].has_slack);
  CHECK(without_store(parts[2], {}).share() == doctest::Approx(1.0 / 16));
  CHECK(without_store(parts[1], {}).share() == parts[1].share());
}

TEST_CASE("whatever the members want, each turn of the pace belongs to exactly one") {
  Random random(3);
  for (int round = 0; round < 100; ++round) {
    std::vector<CallerNews> all_news(from_to(random, 2, 16));
    for (CallerNews& news : all_news)
      news = {.recent_rate = 5 * random.fraction(), .waiting = coin(random) ? 0.0 : 3.0, .rate = 50};
    std::vector<TimePoint> turns;
    for (const Allotment& part : divided(all_news)) {
      SharedTurns own;
      own.allot(part, {});
      for (TimePoint turn = own.turn(1, TimePoint{1'010ms}); turn < TimePoint{4'990ms};
           turn = own.turn(1, turn)) {
        turns.push_back(turn);
        own.on_send(1, 1s, turn);
      }
    }
    std::ranges::sort(turns);
    REQUIRE(turns.size() == 200);
    for (std::size_t i = 1; i < turns.size(); ++i)
      REQUIRE(std::chrono::round<Duration>(turns[i] - turns[i - 1]) == 20ms);
  }
}

TEST_CASE("a bulletin keeps its times on another clock, and a damaged one is passed over") {
  const Bulletin written{
      9, {{1, 2, {.sent = 3, .sent_at = TimePoint{950ms}, .rate = 20}, 5.5}}, {{4, 5, TimePoint{3s}}}};
  const std::string bytes = encode(written, TimePoint{1s});
  const auto read = decode(bytes, TimePoint{11s});
  REQUIRE(read);
  CHECK(read->callers.at(0).news.sent_at == TimePoint{10'950ms});
  CHECK(read->callers.at(0).news.paused_until == at_once);
  CHECK(read->callers.at(0).phase == 5.5);
  CHECK(read->pauses.at(0).until == TimePoint{13s});
  for (std::size_t size = 0; size < bytes.size(); ++size) CHECK(!decode(bytes.substr(0, size), {}));
  CHECK(!decode("\x02" + bytes.substr(1), {}));
  Bulletin absurd = written;
  absurd.callers[0].news.rate = std::nan("");
  CHECK(!decode(encode(absurd, {}), {}));
}

TEST_CASE("a caller with a vast quota does not spoil the bulletin of the other callers") {
  const Bulletin written{9, {{1, 2, {.recent_rate = 1e20, .rate = 1e300}, 2e18}, {1, 3, {.rate = 20}, 5.5}}};
  const auto read = decode(encode(written, {}), {});
  REQUIRE(read);
  CHECK(read->callers.at(0).news.rate == doctest::Approx(1e15));
  CHECK(!read->callers.at(0).phase);
  CHECK(read->callers.at(1).phase == 5.5);
}

TEST_CASE("another member's refusal whose pause is over counts as one with no wait") {
  const auto rate_learned = [](TimePoint paused_until) {
    const RateLimitSettings settings;
    Pacer pacer(settings);
    pacer.allot(Allotment{.to = 0.5, .members = 2, .is_sole = false}, TimePoint{1h});
    const std::array refusal{CallerNews{.paused_until = paused_until, .refused_at = TimePoint{1h}}};
    pacer.hear(refusal, FleetRound::length, TimePoint{1h + 100ms});
    pacer.on_send(false, TimePoint{1h + 200ms});
    return pacer.read(TimePoint{1h + 200ms}).rate;
  };
  REQUIRE(rate_learned(TimePoint{1h}));
  CHECK(rate_learned(at_once) == rate_learned(TimePoint{1h}));
  CHECK(rate_learned(TimePoint{}) == rate_learned(TimePoint{1h}));
}

TEST_CASE_FIXTURE(FourProxies, "light traffic through a fleet waits for nothing") {
  Random random(1);
  for (int request = 0; request < 200; ++request) {
    run_until(now + random.between(250ms, 3s));
    CAPTURE(request);
    REQUIRE(send(random.below(4)));
  }
}

TEST_CASE("members that all send at once stay inside a slow stated rate") {
  simulation::Fleet fleet({.proxies = 3}, {.rate = Rate{10, 60s}});
  std::vector<TimePoint> sent;
  for (TimePoint now; now < TimePoint{10min}; now += 19s) {
    while (fleet.next_step() <= now) fleet.step();
    for (const auto& proxy : fleet.proxies()) {
      if (proxy.quotas->queue().pass_if_well({.caller = one_key}, now)) sent.push_back(now);
    }
  }
  REQUIRE(sent.size() > 50);
  for (std::size_t i = 10; i < sent.size(); ++i) REQUIRE(sent[i] - sent[i - 10] >= 60s);
}

TEST_CASE_FIXTURE(FourProxies, "a hint to one proxy pauses that caller, and no other, on all") {
  const AttemptReport refusal{.hint = 5s, .is_rate_limit = true};
  fleet.proxies()[0].quotas->queue().report(*send(0), refusal, now);
  run_until(now + 300ms);
  CHECK(!send(3));
  AdmissionQueue& elsewhere = fleet.proxies()[3].quotas->queue();
  CHECK(std::chrono::round<Duration>(elsewhere.shut_until({.caller = one_key}, now) - TimePoint{}) == 5s);
  CHECK(elsewhere.pass_if_well({.caller = {8, 8}}, now));
}

TEST_CASE_FIXTURE(FourProxies, "a route that only holds shares its pauses too") {
  for (const auto& proxy : fleet.proxies()) proxy.target->configure(holding_circuit_defaults, {}, now);
  AdmissionQueue& queue = fleet.proxies()[0].target->queue();
  queue.report(*queue.pass_if_calm({.caller = one_key}, now), {AttemptReport::Kind::failure, 5s, true}, now);
  run_until(now + 300ms);
  const Target& other = *fleet.proxies()[2].target;
  CHECK(other.paused_callers(now) == 1);
  CHECK(other.own_pauses(now).empty());
  run_until(TimePoint{5'001ms});
  CHECK(other.paused_callers(now) == 0);
}

TEST_CASE("a member that falls silent is dropped after a second, but not straight after an outage") {
  FleetMember member(1);
  FleetMember other(2);
  const auto play = [&](std::int64_t number, bool with_other) {
    const FleetRound round{number, TimePoint{FleetRound::length * number}};
    const std::array bytes{member.write(round, round.begins), other.write(round, round.begins)};
    const std::array<std::string_view, 2> bulletins{bytes[0],
                                                    with_other ? bytes[1] : std::string_view("junk")};
    member.read(round, bulletins, round.begins + 100ms);
    return member.members();
  };
  CHECK(play(10, true) == 2);
  CHECK(play(15, false) == 2);
  CHECK(play(16, false) == 1);
  CHECK(play(17, true) == 2);
  member.on_store_lost(TimePoint{5s});
  CHECK(play(500, false) == 2);
  CHECK(play(510, false) == 2);
  CHECK(play(511, false) == 1);
}

}  // namespace
}  // namespace retry_proxy::test
