#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <functional>
#include <memory>
#include <mutex>

#include "policies/time.hpp"

namespace retry_proxy {

class Loop;

using SelfUnlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

// A state machine on a loop. run() does what can be done without blocking. A call that could not finish wakes
// the task once it can, and run() then makes the call again. Nothing calls back into a task, so destroying
// one cancels all that it waits for. A task may be run when nothing has changed.
class Task {
 public:
  explicit Task(Loop& loop) : loop_(loop) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // May destroy the task as its last act.
  virtual void run() = 0;

  // Has the loop call run() soon. It never runs the task from inside this call.
  void wake();
  // Runs after the I/O that is ready now: to take turns, or to gather several writes into one.
  void wake_later();
  // A task has one alarm, which rings at the earliest time asked for. So it must ask again on each run.
  void wake_at(TimePoint time);
  bool reached_or_wake_at(TimePoint deadline) {
    if (deadline <= now()) return true;
    wake_at(deadline);
    return false;
  }

  Loop& loop() const { return loop_; }
  TimePoint now() const;

 private:
  friend class Loop;
  Loop& loop_;
  boost::intrusive::list_member_hook<SelfUnlinking> queue_hook_;
  boost::intrusive::set_member_hook<SelfUnlinking> alarm_hook_;
  TimePoint alarm_ = never;
  bool deferred_ = false;
};

// The only way to reach a loop from another thread. It may outlive the loop, and then drops what is posted.
class Mailbox {
 public:
  using Job = std::function<void()>;

  explicit Mailbox(std::function<void(Job)> deliver) : deliver_(std::move(deliver)) {}
  void post(Job job);
  void close();

 private:
  std::mutex mutex_;
  std::function<void(Job)> deliver_;
};

// Runs tasks on one thread. EventLoop drives it from real time and I/O, tests from a fake clock.
class Loop {
 public:
  virtual ~Loop() = default;

  // The time at which the running task began.
  TimePoint now() const { return now_; }
  TimePoint exact_now() { return now_ = read_clock(); }
  virtual const std::shared_ptr<Mailbox>& mailbox() const = 0;

  void run_ready_tasks();

 protected:
  virtual TimePoint read_clock() const = 0;
  // Asks for a call of run_due_tasks() no later than this.
  virtual void request_alarm(TimePoint time) = 0;
  // Asks for a call of run_deferred_tasks().
  virtual void request_turn() = 0;

  void run_due_tasks();
  void run_deferred_tasks();
  bool has_deferred_tasks() const { return !deferred_.empty(); }
  TimePoint next_alarm() const { return alarms_.empty() ? never : alarms_.begin()->alarm_; }

 private:
  friend class Task;
  struct EarlierAlarm {
    bool operator()(const Task& a, const Task& b) const { return a.alarm_ < b.alarm_; }
  };
  template <auto hook>
  using HookedBy =
      boost::intrusive::member_hook<Task, std::remove_cvref_t<decltype(std::declval<Task>().*hook)>, hook>;
  using Uncounted = boost::intrusive::constant_time_size<false>;
  using Queue = boost::intrusive::list<Task, HookedBy<&Task::queue_hook_>, Uncounted>;

  Queue ready_;
  Queue deferred_;
  boost::intrusive::multiset<Task, HookedBy<&Task::alarm_hook_>, Uncounted,
                             boost::intrusive::compare<EarlierAlarm>>
      alarms_;
  TimePoint now_;
};

inline TimePoint Task::now() const { return loop_.now(); }

// A task that is only a function.
class Chore final : public Task {
 public:
  Chore(Loop& loop, std::function<void()> work) : Task(loop), work_(std::move(work)) {}
  void run() override { work_(); }

 private:
  std::function<void()> work_;
};

// Lets other threads wake a task. Its buttons may outlive it and the loop, and then do nothing.
class Doorbell {
 public:
  explicit Doorbell(Task& task) : task_(task) {}
  std::function<void()> button();

 private:
  Task& task_;
  std::shared_ptr<Task*> link_;  // made for the first button, since most tasks never need one
};

// Tasks that wait for the same thing, in order of arrival.
class WaitList {
 public:
  // Leaves its list when destroyed.
  struct Place : boost::intrusive::list_base_hook<SelfUnlinking> {
    explicit Place(Task& waiting) : task(waiting) {}
    Task& task;
    TimePoint since;
  };

  void join(Place& place) {
    if (place.is_linked()) return;
    place.since = place.task.now();
    places_.push_back(place);
  }
  TimePoint waiting_since() const { return places_.empty() ? never : places_.front().since; }
  // The woken task keeps its place.
  void wake_first() {
    if (!places_.empty()) places_.front().task.wake();
  }
  void wake_all() {
    places_.clear_and_dispose([](Place* place) { place->task.wake(); });
  }

 private:
  boost::intrusive::list<Place, boost::intrusive::constant_time_size<false>> places_;
};

}  // namespace retry_proxy
