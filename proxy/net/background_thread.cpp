#include "proxy/net/background_thread.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

namespace retry_proxy {

struct BackgroundThread::Queue {
  // Returns null once the queue is closed and empty.
  Job wait_for_job() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !jobs.empty() || is_closed; });
    if (jobs.empty()) return nullptr;
    Job job = std::move(jobs.front());
    jobs.pop_front();
    return job;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::list<Job> jobs;
  bool has_thread = false;
  bool is_closed = false;
};

BackgroundThread::BackgroundThread() : queue_(std::make_shared<Queue>()) {}

BackgroundThread::~BackgroundThread() {
  const std::lock_guard lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_one();
}

bool BackgroundThread::post(Job job) {
  std::unique_lock lock(queue_->mutex);
  if (!queue_->has_thread) {
    try {
      std::thread([queue = queue_] {
        while (const Job next = queue->wait_for_job()) next();
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    queue_->has_thread = true;
  }
  queue_->jobs.push_back(std::move(job));
  lock.unlock();
  queue_->changed.notify_one();
  return true;
}

}  // namespace retry_proxy
