#pragma once

#include <list>

#include "proxy/exchange/spill.hpp"

namespace retry_proxy::testing {

// Does the disk's jobs on the test's loop, on a real file, and so in the same order on every run.
class FakeDisk final : public SpillDisk {
 public:
  explicit FakeDisk(Loop& loop) : mailbox_(loop.mailbox()) {}

  void hang() { is_hung_ = true; }
  void recover() {
    is_hung_ = false;
    for (; !held_.empty(); held_.pop_front()) mailbox_->post(std::move(held_.front()));
  }

 private:
  bool post(BackgroundThread::Job job) override {
    is_hung_ ? held_.push_back(std::move(job)) : mailbox_->post(std::move(job));
    return true;
  }

  std::shared_ptr<Mailbox> mailbox_;
  std::list<BackgroundThread::Job> held_;
  bool is_hung_ = false;
};

}  // namespace retry_proxy::testing
