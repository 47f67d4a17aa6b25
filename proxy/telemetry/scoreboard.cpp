#include "proxy/telemetry/scoreboard.hpp"

#include <atomic>
#include <cassert>

namespace retry_proxy {

// It has cache lines of its own, and only a reader ever contends for its lock.
class alignas(64) Scoreboard::Meter final : public EndpointMeter {
 public:
  struct Figures {
    std::array<std::uint64_t, attempt_outcomes.size()> attempts{};
    std::uint64_t failures = 0;
    Histogram reply_time;
    std::uint64_t replies = 0;
    std::uint64_t unanswered = 0;
    Sign sign;                        // of the last failure
    TimePoint last_answer = at_once;  // that was no failure
    TimePoint first_failure = never;  // since then
    TimePoint last_failure = at_once;
  };

  void on_begin() override { move_in_flight(1); }
  void on_withdrawal() override { move_in_flight(-1); }

  void on_end(const Ending& ending) override {
    const std::size_t outcome =
        std::ranges::find(attempt_outcomes, ending.outcome) - attempt_outcomes.begin();
    assert(outcome < attempt_outcomes.size());
    const bool is_cancelled = ending.outcome == attempt_outcomes.back();
    move_in_flight(-1);
    const std::lock_guard lock(mutex_);
    ++figures_.attempts[outcome];
    if (ending.took) figures_.reply_time.observe(*ending.took);
    if (ending.sign.status != 0) {
      ++figures_.replies;
    } else if (!ending.is_failure && (is_cancelled || is_timeout(ending.sign.fault))) {
      ++figures_.unanswered;
    }
    if (ending.is_failure) {
      ++figures_.failures;
      figures_.sign = ending.sign;
      figures_.first_failure = std::min(figures_.first_failure, ending.when);
      figures_.last_failure = ending.when;
    } else if (!is_cancelled && ending.outcome != "network" && ending.outcome != "timeout") {
      figures_.last_answer = ending.when;
      figures_.first_failure = never;
    }
  }

  Figures figures() const {
    const std::lock_guard lock(mutex_);
    return figures_;
  }
  int in_flight() const { return in_flight_.load(std::memory_order_relaxed); }

 private:
  // There is one writer, so this needs no locked instruction.
  void move_in_flight(int step) { in_flight_.store(in_flight() + step, std::memory_order_relaxed); }

  std::atomic<int> in_flight_ = 0;
  mutable std::mutex mutex_;
  Figures figures_;
};

struct Scoreboard::Card {
  std::vector<std::unique_ptr<Meter>> meters;  // by worker; null for one that has never listed the endpoint
};

std::shared_ptr<EndpointMeter> Scoreboard::meter_for(const ReplicaName& name, std::size_t worker) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Card> card = cards_[name].lock();
  if (!card) {
    std::erase_if(cards_, [](const auto& entry) { return entry.second.expired(); });
    cards_[name] = card = std::make_shared<Card>();
  }
  if (card->meters.size() <= worker) card->meters.resize(worker + 1);
  if (!card->meters[worker]) card->meters[worker] = std::make_unique<Meter>();
  // Each attempt copies the pointer, so it must not share its count of uses with another worker's.
  return {card->meters[worker].get(), [card](EndpointMeter*) {}};
}

Scoreboard::Score Scoreboard::read(const ReplicaName& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = cards_.find(name);
  const std::shared_ptr<Card> card = found != cards_.end() ? found->second.lock() : nullptr;
  Score score;
  if (!card) return score;
  Meter::Figures all;
  for (const auto& meter : card->meters) {
    if (!meter) continue;
    const Meter::Figures own = meter->figures();
    for (std::size_t i = 0; i < own.attempts.size(); ++i) {
      if (own.attempts[i] > 0) score.counts.attempts.add(attempt_outcomes[i], own.attempts[i]);
    }
    score.counts.failures += own.failures;
    score.counts.replies += own.replies;
    score.counts.unanswered += own.unanswered;
    if (own.last_failure > all.last_failure) score.counts.last_failure = own.sign;
    all.last_failure = std::max(all.last_failure, own.last_failure);
    score.counts.reply_time += own.reply_time;
    score.in_flight += meter->in_flight();
    all.last_answer = std::max(all.last_answer, own.last_answer);
  }
  for (const auto& meter : card->meters) {
    const Meter::Figures own = meter ? meter->figures() : Meter::Figures{};
    if (own.last_failure >= all.last_answer)
      all.first_failure = std::min(all.first_failure, own.first_failure);
  }
  // One worker's run of failures may have begun before another's last answer.
  if (all.first_failure != never) score.failing_since = std::max(all.first_failure, all.last_answer);
  return score;
}

std::size_t Scoreboard::size() const {
  const std::lock_guard lock(mutex_);
  return cards_.size();
}

}  // namespace retry_proxy
