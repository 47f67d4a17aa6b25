#pragma once

#include "policies/simulation/limiter.hpp"
#include "policies/simulation/world.hpp"

namespace retry_proxy::simulation {

// How a provider tells of its quota.
enum class Telling : std::uint8_t {
  nothing,
  retry_after,    // only that, on a refusal; all that follow have it too
  whole_seconds,  // as the IETF's early drafts
  with_policy,    // and the window's length, as its later ones
  epoch,          // as GitHub
  exact,          // as OpenAI
};

// Clients with one API key call a provider as fast as it answers them.
struct RateLimit {
  std::uint64_t requests = 1'000;
  std::uint32_t seed = 60;
  std::size_t clients = 30;
  LimiterKind limiter = LimiterKind::fixed_window;
  double limit = 20;
  Duration period{1'000};
  Telling telling = Telling::whole_seconds;
  Duration reply_time{50};
  Duration round_trip{4};  // which is all that a refusal takes
  double others_share = 0;
  double stray_share = 0;  // of attempts, refused whatever the count
  // If set, the limit is in tokens, and a request takes from half of this to one and a half times.
  std::optional<double> mean_tokens;
  Deployment deployment;
  Allowance allowance;
};

inline constexpr RateLimit twenty_a_second;

struct QuotaScore {
  Score score;
  double refused_share = 0;  // of the requests
  Seconds took{0};
};

QuotaScore play(const RateLimit& scenario, const Contender& contender, const Progress& progress = {});
// The time that clients would take who knew the provider's count, and left the other program its share.
Seconds ideal_time(const RateLimit& scenario);

// The default policy alone, with hold, with a stated rate and with `auto`.
std::vector<Contender> rate_limit_contenders(const RateLimit& scenario);

}  // namespace retry_proxy::simulation
