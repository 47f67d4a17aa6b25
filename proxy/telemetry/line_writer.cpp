#include "proxy/telemetry/line_writer.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace retry_proxy {
namespace {

constexpr std::size_t most_queued = 4 << 20;
// A busy log costs one wake-up and one write per pause, not per line.
constexpr Duration pause_between_batches{10};

// Returns what could not be written.
std::string_view write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR && errno != EAGAIN) break;
    pollfd writable{.fd = fd, .events = POLLOUT};
    if (written < 0) ::poll(&writable, 1, -1);
    if (written > 0) bytes.remove_prefix(written);
  }
  return bytes;
}

}  // namespace

void LineWriter::write(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(started_, true)) std::thread([this] { write_batches(); }).detach();
  if (queued_.size() + line.size() > most_queued) return void(++dropped_);
  queued_ += line;
  changed_.notify_all();
}

void LineWriter::write_batches() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !queued_.empty(); });
    const std::string batch = std::exchange(queued_, {});
    writing_ = true;
    lock.unlock();
    const auto lost = std::ranges::count(write_all(fd_, batch), '\n');
    lock.lock();
    dropped_ += lost;
    writing_ = false;
    changed_.notify_all();
    lock.unlock();
    std::this_thread::sleep_for(pause_between_batches);
  }
}

void LineWriter::flush(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return queued_.empty() && !writing_; });
}

std::uint64_t LineWriter::dropped() {
  const std::lock_guard lock(mutex_);
  return dropped_;
}

}  // namespace retry_proxy
