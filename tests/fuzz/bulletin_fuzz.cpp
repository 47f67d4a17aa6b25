#include "policies/quota/fleet_member.hpp"
#include "tests/fuzz/paced_caller.hpp"

// The input is what another member of a fleet has posted.
namespace retry_proxy::fuzz::bulletin_fuzz {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint start{1h};
constexpr std::int64_t first_round = 9'000'000'000;

// Mutation would seldom keep the hashes by which a member knows its upstream, route and caller.
Bulletin about_us(Bulletin bulletin) {
  const std::uint64_t name = std::hash<std::string>{}("api");
  for (Bulletin::CallerEntry& entry : bulletin.callers) {
    entry.upstream = name;
    entry.caller = PacedCaller::caller.id + entry.caller % 2;
  }
  for (Bulletin::PauseEntry& entry : bulletin.pauses) entry.route = name;
  return bulletin;
}

// The other member posts for three rounds and then falls silent, and in the end the store is lost.
void play(const std::string& posted, std::optional<Rate> rate) {
  PacedCaller paced(rate, start);
  const auto target = std::make_shared<Target>();
  target->configure(holding_circuit_defaults, {}, start);
  FleetMember member(5);
  member.share({{"api", paced.quotas}}, {{"api", target}}, start);
  for (int count = 0; count < 12; ++count) {
    const FleetRound round{first_round + count, start + count * FleetRound::length};
    const TimePoint middle = round.begins + FleetRound::length / 2;
    const std::string own = member.write(round, round.begins);
    require(decode(own, round.begins).has_value(), "nothing that a member hears spoils its own bulletin");
    paced.send({}, round.begins);
    std::vector<std::string_view> all{own};
    if (count < 3) all.push_back(posted);
    count < 10 ? member.read(round, all, middle) : member.on_store_lost(middle);
    require(member.members() <= (count < 8 ? 2 : 1), "a silent member is forgotten");
    paced.send({}, middle);
    paced.next_turn(middle);
    require(target->own_pauses(middle).empty(), "another's pause is not posted as our own");
  }
}

void check(std::string_view bytes) {
  const auto bulletin = decode(bytes, start);
  if (!bulletin) return;
  const std::string written = encode(*bulletin, start);
  require(written.size() == bytes.size(), "a bulletin has no spare bytes");
  const auto elsewhere = decode(written, start + 9h);
  require(elsewhere && encode(*elsewhere, start + 9h) == written, "it reads back, on any clock");

  const std::string posted = encode(about_us(*bulletin), start);
  play(posted, std::nullopt);
  play(posted, PacedCaller::stated);
}

const Fuzzer fuzzer("bulletin", check);

}  // namespace
}  // namespace retry_proxy::fuzz::bulletin_fuzz
