#pragma once

#include <functional>
#include <variant>

#include "policies/admission/caller.hpp"
#include "policies/quota/quota_report.hpp"
#include "policies/request_kind.hpp"
#include "policies/retry/retry_run.hpp"

// What passes between a RequestRun and its driver: the proxy, the simulator or `explain`.
namespace retry_proxy {

class Concurrency;
class Quotas;
class Target;

struct Deadlines {
  TimePoint route = never;   // timeouts.total
  TimePoint client = never;  // grpc-timeout, or a chain's deadline
  TimePoint sdk = never;     // an SDK's timeout, which bounds each read and so cannot cut an attempt

  TimePoint for_attempts() const { return std::min(route, client); }
  TimePoint for_waits() const { return std::min(for_attempts(), sdk); }
};

// The kinds of on_failure that can take a request over.
enum class Handover : std::uint8_t { none, response, command, upstream, route };

struct Alternative {
  Handover kind = Handover::none;
  // It is the upstream that may have acted on the request, and would know the repeat by its key.
  bool knows_repeat = false;
};

// Start this attempt, beside any that are under way, and report its end.
struct Send {
  int number = 1;  // over all of the request's routes
  bool is_hedge = false;
  bool always_resendable = false;
  bool is_first = false;  // of its leg: neither a retry nor a hedge
};

// Ask again by then, or when an attempt has ended.
struct Wait {
  TimePoint until = never;
};

// A gate keeps the request back. Ask again by then, or when woken.
struct Hold {
  // The route's circuit or pauses, the upstream's rate limit, or its concurrency limit.
  enum class By : std::uint8_t { route, quota, concurrency };
  TimePoint until = never;
  By by = By::route;
};

// Why a request is handed to on_failure with attempts or time to spare.
enum class FailOverCause : std::uint8_t { none, failure, time, detour };

// Give the client the last attempt's response, or an error if there is none.
struct Deliver {
  std::optional<Stop> stop;              // absent: the attempt succeeded
  Duration retry_after{0};               // for a refusal: how long the gate stays shut
  bool ruled_out = false;                // retry_unless matched the failure
  bool skipped_fallback = false;         // on_failure could have repeated the request's effect
  bool from_fallback = false;            // the answer is the fallback upstream's
  bool fallback_may_have_acted = false;  // though it failed, so the client must not send the request again
  std::optional<Stop> fallback_refusal;  // by its concurrency or rate limit
  FailOverCause fail_over = FailOverCause::none;
};

// Hand the request to on_failure. For an upstream or a route, that means entering its leg.
struct FallBack {
  Handover kind = Handover::none;
  Deliver otherwise;
  bool keeps_way_back = false;  // a GoBack may follow
};

// The request left a leg by a detour, and has failed at the end of that. Take it back to that leg.
struct GoBack {
  Deliver ending;
};

using Action = std::variant<Send, Wait, Hold, FallBack, GoBack, Deliver>;

// One stage of a request's journey: a route, or a fallback upstream. What it points to must outlive the run.
struct Leg {
  const RetryPolicy* policy = nullptr;
  Target* target = nullptr;  // null: no gates and no throttle
  Deadlines deadlines;
  bool is_harmless = true;      // the method or the route allows a repeat anywhere
  bool has_key = false;         // the upstream gets an idempotency key
  bool is_same_origin = false;  // as that of the leg before
  bool is_retry = false;        // under `chain`, an earlier layer is retrying it
  // Set for a fallback upstream, which gets one attempt: how the request ends if that fails.
  std::optional<Deliver> otherwise;
  Timeout max_hold;                    // set only if the target holds requests
  Caller caller;                       // set only then, or for quotas or fail-over
  Quotas* quotas = nullptr;            // null: the upstream has no rate limit
  Concurrency* concurrency = nullptr;  // null: the upstream has no limit
  RequestKind kind = 0;                // set only if it has one, or for fail-over

  bool always_resendable() const { return is_harmless || has_key; }
  // A later layer that was told the client's deadline times out just before this one would.
  bool blames_deadline_for(const Outcome& outcome, int status) const {
    return policy->chain && deadlines.client < deadlines.route && status != 0 && outcome.label == "timeout";
  }
};

// What `fault` did to an attempt. After `failure` none of it was sent, whatever its outcome says.
enum class Injected : std::uint8_t { nothing, delay, failure };

struct AttemptEnd {
  int number = 1;
  Outcome outcome;
  int status = 0;                // zero if there was no response
  bool rival_in_flight = false;  // another attempt has been sent and not answered
  bool is_blameless = false;     // the client or the proxy held it up, so a fault is not the upstream's
  bool client_stalled = false;   // the client stopped sending its body
  const QuotaSource* quotas = nullptr;
  int grpc_status = 0;
  // `fault` is rehearsed on the route alone. Other routes share the upstream's limits, which must not learn
  // from it.
  Injected injected = Injected::nothing;
};

// What the run made of an attempt's end.
struct Judgement {
  bool ends_race = true;  // the driver must cancel the other attempts
  bool is_echo = false;
  Excuse excuse = Excuse::none;
  bool is_recovery = false;  // a success after a failure
  std::optional<Decision> retry;
};

// The questions that only a driver can answer. The defaults suit a request with no body and a patient client.
class Requester {
 public:
  virtual ~Requester() = default;

  // Picks a wait in [low, high].
  virtual Duration draw(Duration low, Duration high) = 0;
  // `for_sure` may cost a system call, and is asked only before an attempt that has had to wait.
  virtual bool is_present(bool /*for_sure*/) { return true; }
  // Whether the body can still be had, after an attempt that did or did not send any of the request.
  virtual bool can_resend(bool /*was_sent*/) const { return true; }
  // Whether a second attempt could be sent now, beside the first.
  virtual bool can_race() const { return true; }
  // Whether the upstream may have any of an attempt that has not ended.
  virtual bool has_sent(int /*number*/) const { return true; }
  // Whether `fault` has taken such an attempt. A client that leaves it says nothing of the upstream's load.
  virtual bool is_injected(int /*number*/) const { return false; }
  virtual TimePoint drain_deadline() const { return never; }
  virtual Alternative alternative() const { return {}; }
  // A function that any thread may call to have the driver ask for the next action. Needed with a gate.
  virtual std::function<void()> waker() { return {}; }
};

}  // namespace retry_proxy
