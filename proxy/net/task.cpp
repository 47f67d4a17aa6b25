#include "proxy/net/task.hpp"

namespace retry_proxy {

void Task::wake() {
  if (queue_hook_.is_linked() && !deferred_) return;
  queue_hook_.unlink();
  deferred_ = false;
  loop_.ready_.push_back(*this);
}

void Task::wake_later() {
  if (queue_hook_.is_linked()) return;
  deferred_ = true;
  loop_.deferred_.push_back(*this);
  loop_.request_turn();
}

void Task::wake_at(TimePoint time) {
  // An alarm only ever moves earlier. One that rings too soon costs a run, which is cheaper than moving it
  // for every byte that pushes a timeout back.
  if (time >= alarm_) return;
  alarm_hook_.unlink();
  alarm_ = time;
  loop_.alarms_.insert(*this);
  loop_.request_alarm(time);
}

void Mailbox::post(Job job) {
  const std::lock_guard lock(mutex_);
  if (deliver_) deliver_(std::move(job));
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  deliver_ = nullptr;
}

std::function<void()> Doorbell::button() {
  if (!link_) link_ = std::make_shared<Task*>(&task_);
  return [mailbox = task_.loop().mailbox(), link = std::weak_ptr(link_)] {
    mailbox->post([link] {
      if (const auto task = link.lock()) (*task)->wake();
    });
  };
}

void Loop::run_ready_tasks() {
  while (!ready_.empty()) {
    Task& task = ready_.front();
    ready_.pop_front();
    exact_now();
    task.run();
  }
}

void Loop::run_due_tasks() {
  const TimePoint time = exact_now();
  while (next_alarm() <= time) {
    Task& task = *alarms_.begin();
    task.alarm_hook_.unlink();
    task.alarm_ = never;
    task.wake();
  }
  run_ready_tasks();
  request_alarm(next_alarm());
}

void Loop::run_deferred_tasks() {
  while (!deferred_.empty()) deferred_.front().wake();
  run_ready_tasks();
}

}  // namespace retry_proxy
