#pragma once

#include <deque>
#include <utility>

#include "proxy/net/task.hpp"

namespace retry_proxy::testing {

// A loop whose time moves only when the test says so.
class FakeLoop final : public Loop {
 public:
  FakeLoop() { exact_now(); }
  ~FakeLoop() override { mailbox_->close(); }

  // Runs all that can run without time passing.
  void settle() {
    run_ready_tasks();
    for (Mailbox::Job job; (job = take_job()) || turn_requested_; run_ready_tasks()) {
      if (job) job();
      if (job) ++posts_run_;
      if (std::exchange(turn_requested_, false)) run_deferred_tasks();
    }
  }

  void advance(Duration duration) {
    const TimePoint end = time_ + duration;
    for (settle(); next_alarm() <= end; settle()) {
      time_ = next_alarm();
      run_due_tasks();
    }
    time_ = end;
    exact_now();
  }

  // Moves the clock and rings no alarm, so that the test can go first at the new time.
  void skip(Duration duration) {
    time_ += duration;
    exact_now();
  }

  int posts_run() const { return posts_run_; }
  Duration elapsed() const { return std::chrono::duration_cast<Duration>(time_ - start); }
  const std::shared_ptr<Mailbox>& mailbox() const override { return mailbox_; }

 private:
  static constexpr TimePoint start{std::chrono::hours(1)};

  TimePoint read_clock() const override { return time_; }
  void request_alarm(TimePoint) override {}
  void request_turn() override { turn_requested_ = true; }

  Mailbox::Job take_job() {
    const std::lock_guard lock(mutex_);
    if (jobs_.empty()) return nullptr;
    Mailbox::Job job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  TimePoint time_ = start;
  bool turn_requested_ = false;
  int posts_run_ = 0;
  std::mutex mutex_;
  std::deque<Mailbox::Job> jobs_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>([this](Mailbox::Job job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
  });
};

}  // namespace retry_proxy::testing
