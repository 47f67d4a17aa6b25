#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>

#include "proxy/net/descriptor.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A Loop on an Asio io_context. Its tasks and watches must be destroyed before it is.
class EventLoop final : public Loop {
 public:
  EventLoop();
  ~EventLoop() override;

  // Until stop(), which any thread may call.
  void run();
  void stop();
  void on_signals(std::initializer_list<int> signals, std::function<void(int)> handler);
  const std::shared_ptr<Mailbox>& mailbox() const override { return mailbox_; }

 private:
  friend class Watch;
  struct Asio;

  TimePoint read_clock() const override;
  void request_alarm(TimePoint time) override;
  void request_turn() override;
  void await_signal();

  std::unique_ptr<Asio> asio_;
  std::shared_ptr<Mailbox> mailbox_;
  std::function<void(int)> signal_handler_;
  TimePoint alarm_set_for_ = never;
  bool turn_requested_ = false;
};

enum class Direction : std::uint8_t { read, write };

// Owns a non-blocking descriptor, and wakes a task when it is ready. Waiting holds no buffer.
class Watch {
 public:
  // Throws std::system_error if the kernel will watch no more descriptors.
  Watch(EventLoop& loop, Descriptor descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  int fd() const { return fd_; }
  void set_task(Task* task) { task_ = task; }
  void wait(Direction direction);
  // True from wait() until the descriptor is ready.
  bool waiting(Direction direction) const { return waiting_[static_cast<int>(direction)]; }
  // Reads the result of a system call on fd(), and waits if it would have blocked.
  Io outcome(ssize_t result, Direction direction);
  Descriptor release();

 private:
  struct Shared;
  Shared* shared_;
  Task* task_ = nullptr;
  int fd_;
  std::array<bool, 2> waiting_{};
};

}  // namespace retry_proxy
