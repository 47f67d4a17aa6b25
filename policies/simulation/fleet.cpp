#include "policies/simulation/fleet.hpp"

namespace retry_proxy::simulation {
namespace {

// How long a proxy takes to give up on a store that hangs.
constexpr Duration store_timeout{1'000};

}  // namespace

Fleet::Fleet(const Deployment& deployment, const RateLimitSettings& settings)
    : deployment_(deployment),
      proxies_(deployment.proxies),
      round_{9'000'000'000, TimePoint{Duration{-530}}} {
  for (const Proxy& proxy : proxies_) proxy.quotas->configure(settings, round_.begins);
  if (deployment.proxies == 1 || !deployment.has_store) return;
  for (const auto& [target, quotas] : proxies_)
    members_.emplace_back(members_.size() * 7 % 17)
        .share({{"api", quotas}}, {{"route", target}}, round_.begins);
  for (next_step_ = round_.begins; next_step_ < TimePoint{};) step();
}

void Fleet::step() {
  const TimePoint now = next_step_;
  next_step_ += FleetRound::length / 2;
  if (const TimePoint lost = expiry({}, deployment_.store_lasts); now >= lost) {
    if (now < lost + store_timeout) return;
    for (FleetMember& member : members_) member.on_store_lost(now);
    next_step_ = never;
  } else if (now == round_.begins) {
    bulletins_.clear();
    for (FleetMember& member : members_) bulletins_.push_back(member.write(round_, now));
  } else {
    const std::vector<std::string_view> all(bulletins_.begin(), bulletins_.end());
    for (FleetMember& member : members_) member.read(round_, all, now);
    round_ = {round_.number + 1, next_step_};
  }
}

}  // namespace retry_proxy::simulation
