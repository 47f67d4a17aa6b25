#pragma once

#include "policies/balancing/request_kinds.hpp"
#include "policies/time.hpp"

// What there is to hold against one endpoint. A strike is an attempt that failed or was late.
namespace retry_proxy {

struct Strike {
  enum class Cause : std::uint8_t { failed, unreachable, late };
  Cause cause = Cause::failed;
  RequestKind kind = 0;
};

// The strikes since an endpoint last served a request in good time.
struct Strikes {
  void add(const Strike& strike, std::uint64_t latest_attempt, TimePoint now);

  int count = 0;
  int late = 0;  // of those
  Strike last;
  bool is_about_one_kind = true;
  // The latest attempt that had begun, at any endpoint, by the first strike and by the last.
  std::uint64_t first_after = 0;
  std::uint64_t last_after = 0;
  TimePoint first_at;
  TimePoint last_at;
};

// An endpoint's last hundred or so attempts, or the sum of those of several. It counts only the strikes that
// a success followed, which is what an endpoint gets by chance or by being flaky, and not by being down.
struct Conduct {
  void note_success(int strikes_before);
  void operator+=(const Conduct& other);

  double strike_share() const { return attempts > 0 ? strikes / attempts : 0; }
  // Whether it has a far greater share of strikes, and chance cannot explain it.
  bool is_clearly_worse_than(const Conduct& peers) const;

  double attempts = 0;
  double strikes = 0;
};

// The share of an endpoint's last few dozen attempts that were late. Strikes understate it, since all that is
// late together is one strike, and it is known long before such attempts end.
struct Lateness {
  void note(bool is_late);

  int attempts = 0;
  double share = 0;
};

}  // namespace retry_proxy
