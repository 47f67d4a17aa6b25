#pragma once

#include "policies/quota/quota_reading.hpp"
#include "policies/quota/renewal.hpp"
#include "policies/quota/send_log.hpp"
#include "policies/quota/spacing.hpp"
#include "policies/quota/window_room.hpp"

namespace retry_proxy {

// What the provider made of one attempt.
struct Verdict {
  TimePoint sent;
  bool is_refusal = false;
  bool was_long_shot = false;  // it went against what was known, to see whether that is true
  double senders = 1;          // how many proxies like this one would make up the fleet
};

// Keeps the account of one quota that the headers report. A report describes the moment at which its attempt
// arrived, so the account starts from that of the latest attempt, takes off those sent since, and adds what
// has been renewed. What is surely left may be used at once, and the rest at the pace of renewal.
class Ledger {
 public:
  explicit Ledger(std::string name) : name_(std::move(name)) {}

  void on_send(TimePoint now);
  void on_report(const QuotaReport& report, const Verdict& verdict, const SendLog& log, TimePoint now);
  // For a success that did not mention this quota. Returns whether the account should be closed.
  bool on_silence(const Verdict& verdict, bool names_another);

  // For the attempt that has `ahead` others before it. With any ahead it errs on the early side.
  TimePoint turn(const SendLog& log, double ahead, TimePoint now) const;
  // How many attempts could go now, with no renewal to count on.
  double spare(const SendLog& log) const;
  // If nothing is left, the earliest that anything could be.
  TimePoint spent_until(const SendLog& log) const;
  // Attempts a second. Other proxies' attempts reach the log late, so a fleet does not judge by it.
  double rate(bool is_shared) const;
  // Whether so little was left that it could have caused a refusal.
  bool is_low() const { return latest_.remaining < (counts_requests_ ? 1 : 3) * cost_; }
  bool is_mostly_left(const SendLog& log) const;
  bool binds() const { return is_believed_ && is_current_; }
  Seconds period() const { return renewal_.period(); }
  const std::string& name() const { return name_; }
  QuotaReading read(const SendLog& log, TimePoint now) const;

 private:
  struct Balance {
    TimePoint sent = at_once;
    double remaining = 0;
    TimePoint reset_earliest = at_once;
    TimePoint reset_latest = at_once;
  };

  void move_on_to(Balance balance);
  void judge_honesty(const Balance& balance, const Verdict& verdict, const SendLog& log);
  void guess_cost(const SendLog& log, double senders);
  void learn_cost(const SendLog& log, bool is_shared);
  double left(const SendLog& log) const;
  double reserve() const;
  double refill_rate() const { return limit_ / period().count(); }
  double capacity() const { return limit_ / cost_; }
  double room() const {
    return counts_requests_ ? room_.for_requests(limit_) : room_.for_tokens(limit_, cost_);
  }
  TimePoint turn_in_bucket(const SendLog& log, double ahead, TimePoint now) const;
  TimePoint turn_in_window(const SendLog& log, double ahead, TimePoint now) const;

  std::string name_;
  bool counts_requests_ = true;
  bool is_believed_ = true;
  bool is_current_ = true;  // the latest answers are about it
  double limit_ = 0;
  Renewal renewal_;
  Balance latest_;
  Balance costed_;  // where the last measure of the cost ended
  double costed_total_ = 0;
  // How far the quota falls for each attempt of ours, with what other programs use meanwhile.
  double cost_ = 1;
  double cost_weight_ = 0;
  WindowRoom room_;
  Spacing spacing_;
  TimePoint last_sent_ = at_once;
  TimePoint last_refusal_ = at_once;
  int frozen_reports_ = 0;  // in a row, that did not move and that our attempts do not explain
  double silences_ = 0;
};

}  // namespace retry_proxy
