#pragma once

#include <functional>
#include <memory>

namespace retry_proxy {

// Runs calls that may block, one at a time and in order, so that no loop waits for them. The thread starts
// with the first job. It is never joined, since a job may hang, so each job must own all that it uses.
class BackgroundThread {
 public:
  using Job = std::function<void()>;

  BackgroundThread();
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread();

  // Any thread may call this. Returns false, and drops the job, if the thread could not be started.
  bool post(Job job);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace retry_proxy
