#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policies/pattern.hpp"
#include "policies/time.hpp"

// The settings that decisions are made from, as plain validated values.
namespace retry_proxy {

enum class Curve : std::uint8_t { fixed, linear, exponential, fibonacci, custom };
enum class Jitter : std::uint8_t { none, proportional, full, equal, decorrelated };

struct Backoff {
  Curve curve = Curve::exponential;
  Duration initial_delay{1'000};
  Duration max_delay{30'000};
  std::optional<Duration> increment;  // linear; initial_delay if absent
  double base = 2;                    // exponential
  std::vector<Duration> delays;       // custom
  Jitter jitter = Jitter::none;
  double jitter_factor = 0.3;  // proportional, which is `jitter: true`
};

struct HintPolicy {
  bool enabled = true;
  double spread = 0.2;
  bool give_up_over_max = false;
  std::vector<std::string> headers;
};

enum class FailureKind : std::uint8_t { network, timeout, server_error, rate_limit };

struct StatusRange {
  int first = 0;
  int last = 0;
};

struct HeaderPattern {
  std::string name;
  Pattern pattern;
};

// One item of retry_on or retry_unless. Every part that is set must hold.
struct Matcher {
  std::optional<FailureKind> kind;
  std::vector<StatusRange> statuses;
  std::optional<Pattern> pattern;
  std::vector<HeaderPattern> headers;
  std::vector<int> grpc_statuses;
};

struct ThrottleSettings {
  double ratio = 0.2;
  double min_per_second = 10;
  Duration window{10'000};

  bool operator==(const ThrottleSettings&) const = default;
};

struct HedgeSettings {
  Duration after{50};
  int max = 1;
};

// Where an event stream's commit point is.
struct StreamSettings {
  std::optional<Pattern> content;
  std::optional<Pattern> error;
  Timeout timeout = Duration{30'000};
};

struct RetryPolicy {
  int attempts = 3;
  Backoff backoff;
  HintPolicy retry_after;
  std::vector<Matcher> retry_on{{.kind = FailureKind::network},
                                {.kind = FailureKind::timeout},
                                {.kind = FailureKind::server_error},
                                {.kind = FailureKind::rate_limit}};
  std::vector<Matcher> retry_unless;
  std::optional<Duration> retry_budget;
  bool idempotent = false;
  std::vector<std::string> idempotency_headers{"Idempotency-Key"};
  std::optional<ThrottleSettings> throttle;
  std::optional<HedgeSettings> hedge;
  bool resume = false;
  bool chain = false;
  std::optional<StreamSettings> stream;
  std::vector<Matcher> fail_over_on;
  std::optional<Duration> fail_over_after;

  bool fails_over() const { return !fail_over_on.empty() || fail_over_after; }
};

struct CircuitSettings {
  int failure_threshold = 5;
  int success_threshold = 3;
  Duration timeout{30'000};
  int half_open_requests = 3;
  bool hold = false;
  Duration max_hold{30'000};
  std::size_t max_held = 10'000;

  bool operator==(const CircuitSettings&) const = default;
};

inline constexpr CircuitSettings holding_circuit_defaults{
    .timeout = Duration{250}, .half_open_requests = 1, .hold = true};

struct ConcurrencySettings {
  std::optional<std::size_t> limit;  // absent: auto
  Duration max_wait{1'000};
  std::size_t max_queued = 10'000;

  bool operator==(const ConcurrencySettings&) const = default;
};

// So many attempts in so long, as it was written.
struct Rate {
  double count = 1;
  Duration per{1'000};

  double a_second() const { return count * 1'000 / static_cast<double>(per.count()); }
  bool operator==(const Rate&) const = default;
};

struct RateLimitSettings {
  std::optional<Rate> rate;  // absent: auto
  int burst = 1;
  Duration max_wait{60'000};
  std::size_t max_queued = 10'000;

  bool operator==(const RateLimitSettings&) const = default;
};

enum class Balance : std::uint8_t { least_loaded, round_robin };

struct EjectSettings {
  int after = 3;
  Duration duration{5'000};  // the key `for`

  bool operator==(const EjectSettings&) const = default;
};

// How an upstream's attempts are shared among its endpoints.
struct Balancing {
  Balance balance = Balance::least_loaded;
  std::optional<EjectSettings> eject = EjectSettings{};
  Duration warm_up{5'000};  // until a new or returning endpoint has its whole share

  bool operator==(const Balancing&) const = default;
};

}  // namespace retry_proxy
