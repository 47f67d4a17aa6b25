#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "policies/time.hpp"

namespace retry_proxy {

// Writes lines to a descriptor in batches, on a thread of its own, and drops them when the reader falls far
// behind. Any thread may call it. It must never be destroyed, because its thread may be stuck in a write.
//
// spdlog's own queue is not used: it takes its full size in memory from the start, and a stalled reader would
// keep the process from exiting.
class LineWriter {
 public:
  explicit LineWriter(int fd) : fd_(fd) {}
  ~LineWriter() = delete;

  void write(std::string_view line);
  // Waits until every queued line is written, or until the deadline.
  void flush(TimePoint deadline);
  std::uint64_t dropped();

 private:
  void write_batches();

  int fd_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string queued_;
  std::uint64_t dropped_ = 0;
  bool started_ = false;
  bool writing_ = false;
};

}  // namespace retry_proxy
