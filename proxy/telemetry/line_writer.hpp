#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "policies/time.hpp"

namespace retry_proxy {

// Writes lines to a descriptor in batches, on a thread of its own, and drops them when the reader falls far
// behind. spdlog's queue would hold its full size from the start, and cannot be left behind at exit.
// It must never be destroyed, since its thread may be stuck in a write.
class LineWriter {
 public:
  explicit LineWriter(int fd) : fd_(fd) {}
  ~LineWriter() = delete;

  void write(std::string_view line);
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
