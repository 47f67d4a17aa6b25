#pragma once

#include <map>

#include "policies/admission/failure_share.hpp"
#include "policies/admission/gate.hpp"

namespace retry_proxy {

// Counts failures in a row, and tells an outage from the bad luck of a service that always fails a few.
//
// The row is in the order of sending. Failures and successes take different times, so in the order of their
// return they come in runs even from a service that is well.
class Streak {
 public:
  void on_pass(const Pass& pass) { in_flight_.emplace(pass.tick, pass.issued); }
  // For every report, before extend() or end_by_success().
  void on_end(const Pass& pass) { in_flight_.erase(pass.tick); }
  void extend(const Pass& failed);
  void end_by_success(const Pass& pass, TimePoint now);
  void forget();

  int length() const { return length_; }
  bool is_empty() const { return length_ == 0; }
  // The tick of the latest attempt to have succeeded.
  std::uint64_t last_success() const { return last_success_; }
  bool shows_outage(int threshold, TimePoint now) const;
  // Set if all its failures were one request's, or one caller's.
  std::optional<RequestId> only_request() const { return only_request_; }
  std::optional<Scope> only_caller() const { return only_caller_; }

 private:
  int length_ = 0;
  std::optional<RequestId> only_request_;
  std::optional<Scope> only_caller_;
  std::map<std::uint64_t, TimePoint>
      in_flight_;  // by tick: when each was sent, if it was since the last success
  std::uint64_t last_success_ = 0;
  FailureShare usual_failures_{50};
};

}  // namespace retry_proxy
