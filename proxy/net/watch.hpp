#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "proxy/net/descriptor.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

class Watch;

// One loop's descriptors in an edge-triggered epoll set, which Asio waits on as one. Asio's own waits cost a
// system call each, or hold a buffer.
class WatchSet {
 public:
  // Throws std::system_error.
  WatchSet();

  int fd() const { return epoll_.get(); }
  void wake_ready();

 private:
  friend class Watch;
  Descriptor epoll_;
  // By descriptor. Events do not point at watches: one can outlive its socket while a child is being spawned.
  std::vector<Watch*> watches_;
};

enum class Direction : std::uint8_t { read, write };

// Owns a non-blocking descriptor, and wakes a task when it is ready.
class Watch {
 public:
  // Throws std::system_error if the kernel will watch no more descriptors.
  Watch(WatchSet& set, Descriptor descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { set_.watches_[fd()] = nullptr; }

  int fd() const { return descriptor_.get(); }
  void set_task(Task* task) { task_ = task; }
  // Only when the descriptor is known not to be ready: what wakes the task is the change.
  void wait(Direction direction);
  // Waits to read although there may be more, so that other descriptors go first.
  void take_turns();
  // True from a wait until the descriptor is ready.
  bool waiting(Direction direction) const { return waiting_[static_cast<int>(direction)]; }
  // A close has been announced, and will not be again.
  bool hung_up() const { return hung_up_; }
  // Reads the result of a system call on fd(), and waits if it would have blocked.
  Io outcome_or_wait(ssize_t result, Direction direction);
  // Asks the kernel now.
  bool polls(short events) const;

 private:
  friend class WatchSet;
  bool subscribe(int operation);
  void notify(std::uint32_t events);

  WatchSet& set_;
  Task* task_ = nullptr;
  Descriptor descriptor_;
  std::array<bool, 2> waiting_{};
  bool asks_about_writing_ = false;
  bool hung_up_ = false;
};

}  // namespace retry_proxy
