#pragma once

#include <memory>
#include <span>

#include "policies/policy.hpp"
#include "policies/quota/learned_rate.hpp"
#include "policies/quota/ledger.hpp"
#include "policies/quota/shared_turns.hpp"

namespace retry_proxy {

// What a provider said to one attempt.
struct QuotaAnswer {
  enum class Kind : std::uint8_t { served, refused, unknown, unsent };
  Kind kind = Kind::served;
  Duration hint{0};
  const QuotaReports* reports = nullptr;
};

// What one proxy tells the fleet of one caller, each round.
struct CallerNews {
  double sent = 0;  // in this round, less those refused
  TimePoint sent_at;
  double recent_rate = 0;
  double waiting = 0;
  double rate = 0;  // that it believes the quota to have; zero if it knows none
  TimePoint paused_until = at_once;
  TimePoint refused_at = at_once;  // the latest refusal that no reported quota explains
};

// Says when one caller's next attempt may go. A stated rate, each quota that the headers report, and the rate
// that refusals have shown all bind. Only the stated rate is beyond doubt: whatever else it has been told,
// one attempt may go each max_wait.
class Pacer {
 public:
  // The settings must outlive it, and it must hear of a change to their rate.
  explicit Pacer(const RateLimitSettings& settings) : settings_(settings) {}
  void on_rate_change(const std::optional<Rate>& before, TimePoint now);

  TimePoint turn(TimePoint now) const;
  // When an attempt with that many before it can expect to go, at best.
  TimePoint forecast(std::size_t ahead, TimePoint now) const;
  void on_send(bool has_waited, TimePoint now);
  void on_answer(TimePoint sent, const QuotaAnswer& answer, TimePoint now);
  // An attempt that has had its turn is kept back elsewhere, until on_release(). Few may be, or they would
  // all leave together.
  void on_delay() { ++delayed_; }
  void on_release(TimePoint now);

  // In a fleet. Without an allotment the whole quota is its own.
  void allot(const std::optional<Allotment>& allotment, TimePoint now);
  bool has_news(TimePoint since, TimePoint now) const {
    return sharing_ && (last_sent_ > since || sharing_->news.paused_until > now || sharing_->news.refused_at != at_once);
  }
  CallerNews tell(Seconds round, TimePoint now);
  void hear(std::span<const CallerNews> others, TimePoint now);

  double got_through_since(TimePoint time) const { return log_.total() - log_.total_at(time); }
  CallerReading read(TimePoint now) const;

 private:
  struct Sharing {
    SharedTurns turns;
    Spacing own_part;  // of the stated or learned rate, for attempts that go out of turn
    CallerNews news;
    TimePoint last_waited = at_once;
  };

  bool is_shared(TimePoint now) const { return sharing_ && !sharing_->turns.in_force(now).is_sole; }
  Seconds stated_interval() const { return Seconds{quota_margin / settings_.rate->a_second()}; }
  TimePoint stated_turn(double ahead, TimePoint now) const;
  TimePoint learned_turn(double ahead, TimePoint now) const;
  TimePoint shared_turn(TimePoint now) const;
  bool may_go_out_of_turn(double rate, TimePoint now) const;
  TimePoint shut_until() const;
  TimePoint long_shot_at() const;
  std::optional<double> steady_rate() const;
  std::optional<double> rate(TimePoint now) const;
  bool is_feeling_its_way() const;
  // Returns whether a quota that is reported could have caused a refusal.
  bool keep_accounts(const Verdict& verdict, const QuotaAnswer& answer, TimePoint now);
  // The most that it can have sent at, before any refusal.
  double pace_so_far() const;
  double senders(TimePoint now) const;

  const RateLimitSettings& settings_;
  SendLog log_;
  Spacing stated_;
  Spacing opening_;
  LearnedRate learned_;
  std::vector<Ledger> ledgers_;
  TimePoint first_report_ = never;
  TimePoint paused_until_ = at_once;
  TimePoint last_sent_ = at_once;
  TimePoint long_shot_ = at_once;  // when the last was sent
  std::size_t delayed_ = 0;
  std::unique_ptr<Sharing> sharing_;
};

}  // namespace retry_proxy
