#pragma once

#include "policies/admission/release_window.hpp"

namespace retry_proxy {

// Keeps one scope's requests back until the time that the upstream asked one of them to come back at. Then
// one goes to see whether that was true, and the rest follow through a ReleaseWindow.
//
// Some upstreams put a hint on every failure, and go on serving the same caller. Once a scope has seen that,
// it takes a run of hints to pause it.
class Pause {
 public:
  TimePoint until() const { return until_; }
  // Without what other proxies have told of, which must not be told back to them.
  TimePoint own_until() const { return std::min(own_until_, until_); }
  void adopt(TimePoint until, const Moment& moment);
  TimePoint turn(TimePoint now);
  void on_pass(const Pass& pass) { window_.on_pass(pass); }
  Excuse on_report(const Pass& pass, const AttemptReport& report, TimePoint now);

 private:
  void count_success(const Pass& pass, TimePoint now);
  bool doubts_hints() const;

  TimePoint until_ = at_once;
  TimePoint own_until_ = at_once;
  TimePoint last_success_ = at_once;
  ReleaseWindow window_;

  std::uint64_t last_refused_ = 0;  // the highest tick
  int refusals_in_a_row_ = 0;
  int contradictions_ = 0;  // pauses during which a later attempt succeeded
  bool is_contradicted_ = false;
  bool is_rate_limit_ = false;
};

}  // namespace retry_proxy
