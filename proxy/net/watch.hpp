#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "proxy/net/descriptor.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

// Wakes tasks when their descriptors become ready.
namespace retry_proxy {

class Watch;

// One loop's descriptors in an edge-triggered epoll set, which Asio waits on as a single descriptor. Asio's
// own waits would each cost a system call or hold a buffer. It must outlive its watches.
class WatchSet {
 public:
  // Throws std::system_error.
  WatchSet();

  int fd() const { return epoll_.get(); }
  void wake_ready();

 private:
  friend class Watch;
  Descriptor epoll_;
  // This is indexed by descriptor. An event cannot point at its watch, because a child that is being spawned
  // holds a closed socket open for a moment, and the socket's events then outlive the watch.
  std::vector<Watch*> watches_;
};

enum class Direction : std::uint8_t { read, write };

// Owns a non-blocking descriptor, and wakes a task when a direction that it waits for becomes ready.
class Watch {
 public:
  // Throws std::system_error if the kernel will watch no more descriptors.
  Watch(WatchSet& set, Descriptor descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { set_.watches_[fd()] = nullptr; }

  int fd() const { return descriptor_.get(); }
  void set_task(Task* task) { task_ = task; }
  Task* task() const { return task_; }
  // Call this only when the descriptor is known not to be ready. epoll reports changes, so a wait for one
  // that is ready already might never end.
  void wait(Direction direction);
  // Waits to read although there may be more, so that other descriptors go first.
  void take_turns();
  // This is true from a wait until the descriptor is ready.
  bool waiting(Direction direction) const { return waiting_[static_cast<int>(direction)]; }
  // Whether epoll has reported a close. It does so only once, so the reader must not wait again.
  bool hung_up() const { return hung_up_; }
  // Turns the result of a system call on fd() into an Io, and waits if the call would have blocked.
  Io outcome_or_wait(ssize_t result, Direction direction);
  // Asks the kernel whether any of these poll() events holds now.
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
