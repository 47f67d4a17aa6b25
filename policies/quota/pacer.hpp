#pragma once

#include <memory>
#include <span>

#include "policies/policy.hpp"
#include "policies/quota/accounts.hpp"
#include "policies/quota/caller_news.hpp"
#include "policies/quota/learned_rate.hpp"
#include "policies/quota/shared_turns.hpp"
#include "policies/quota/suspicion.hpp"

namespace retry_proxy {

// What a provider said to one attempt.
struct QuotaAnswer {
  enum class Kind : std::uint8_t { served, refused, unknown, unsent, undeliverable };
  Kind kind = Kind::served;
  Duration hint{0};
  const QuotaSource* reports = nullptr;
  TimePoint request_arrived;
  int earlier_failures = 0;
};

// Says when one caller's next attempt may go. A stated rate, each quota that the headers report, and the rate
// that refusals have shown all bind. Only the stated rate is beyond doubt: whatever else it has been told,
// one attempt, a long shot, may go each max_wait.
class Pacer {
 public:
  // The settings must outlive it, and it must hear of a change to their rate.
  explicit Pacer(const RateLimitSettings& settings) : settings_(settings) {}
  explicit Pacer(RateLimitSettings&&) = delete;
  void on_rate_change(const std::optional<Rate>& before, TimePoint now);

  TimePoint turn(TimePoint now) const;
  // When an attempt with that many before it can expect to go, at best.
  TimePoint forecast(std::size_t ahead, TimePoint now) const;
  void on_send(bool has_waited, TimePoint now);
  // Returns whether it is a refusal that is more the pacer's doing than that of the request.
  bool on_answer(TimePoint sent, const QuotaAnswer& answer, TimePoint now);
  // An attempt that has had its turn is kept back elsewhere, until on_release(). Few may be, or they would
  // all leave together.
  void on_delay() { ++delayed_; }
  void on_release(TimePoint now);
  CallerReading read(TimePoint now) const;

  // These are for a fleet, and are in pacer_in_fleet.cpp. Without an allotment the whole quota is its own.
  void allot(const std::optional<Allotment>& allotment, TimePoint now);
  bool has_news(TimePoint since, TimePoint now) const;
  CallerNews tell(Seconds round, TimePoint now);
  void hear(std::span<const CallerNews> others, Seconds round, TimePoint now);

 private:
  struct Sharing {
    SharedTurns turns;
    Spacing own_part;  // of the stated or learned rate, for attempts that go out of turn
    CallerNews news;
    TimePoint last_waited = at_once;
  };

  Seconds stated_interval() const { return Seconds{quota_margin / settings_.rate->a_second()}; }
  TimePoint stated_turn(double ahead, TimePoint now) const;
  TimePoint learned_turn(double ahead, TimePoint now) const;
  TimePoint opening_turn(TimePoint now) const;
  Seconds opening_interval() const;
  bool is_feeling_its_way() const;
  TimePoint shut_until() const;
  TimePoint long_shot_at() const;
  // The lower of the stated rate and the one that refusals have shown.
  std::optional<double> steady_rate() const;
  std::optional<double> rate(TimePoint now) const;
  bool on_refusal(TimePoint sent, const QuotaAnswer& answer, bool is_low, TimePoint now);
  void learn_from_refusal(TimePoint sent, std::optional<TimePoint> hint_ends, TimePoint now);

  bool is_shared(TimePoint now) const { return sharing_ && !sharing_->turns.in_force(now).is_sole; }
  // How many proxies like this one would make up the whole.
  double senders(TimePoint now) const;
  std::optional<double> in_step(std::optional<double> learned) const;
  std::optional<double> shared_rate(TimePoint now) const;
  TimePoint shared_turn(TimePoint now) const;
  TimePoint shared_forecast(double ahead, TimePoint now) const;
  TimePoint out_of_turn(double rate, TimePoint now) const;
  TimePoint stated_room(double count) const;
  void note_shared_send(bool has_waited, TimePoint now);

  const RateLimitSettings& settings_;
  SendLog log_;
  Spacing stated_;
  Spacing opening_;
  double opened_with_ = 0;  // the attempts sent since it last knew of any limit
  LearnedRate learned_;
  Suspicion suspicion_;
  Accounts accounts_;
  TimePoint paused_until_ = at_once;
  TimePoint last_sent_ = at_once;
  TimePoint last_heard_ = at_once;  // of an attempt or a new pause at another proxy
  TimePoint long_shot_ = at_once;   // when the last was sent
  std::size_t delayed_ = 0;
  std::unique_ptr<Sharing> sharing_;
};

}  // namespace retry_proxy
