#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy::testing {

// The test's end of an in-memory connection. It must outlive its FakeTransport. Like an edge-triggered
// socket, it wakes the task only after a call has blocked, so code that forgets to ask again hangs here too.
class FarEnd {
 public:
  void send(std::string_view bytes) {
    unread_ += bytes;
    wake_if(reader_waits_);
  }
  // Reads report this once they have had every byte. After `failed`, writes fail too.
  void close(IoStatus how) {
    ending_ = how;
    wake_if(reader_waits_);
    if (how == IoStatus::failed) wake_if(writer_waits_);
  }
  // Writes block after this many more bytes. A shutdown needs room too, as it does in TLS.
  void accept_only(std::size_t bytes) {
    room_ = bytes;
    if (room_ > 0) wake_if(writer_waits_);
  }
  void accept_all() { accept_only(SIZE_MAX); }
  bool serves(const Task& task) const { return task_ == &task; }

  std::string received;
  bool saw_shutdown = false;
  bool saw_reset = false;
  bool saw_close = false;

 private:
  friend class FakeTransport;

  void wake_if(bool& waits) {
    if (std::exchange(waits, false) && task_ != nullptr) task_->wake();
  }

  Task* task_ = nullptr;
  std::string unread_;
  IoStatus ending_ = IoStatus::blocked;
  std::size_t room_ = SIZE_MAX;
  bool reader_waits_ = false;
  bool writer_waits_ = false;
};

class FakeTransport final : public Transport {
 public:
  explicit FakeTransport(FarEnd& far) : far_(far) {}
  ~FakeTransport() override {
    far_.task_ = nullptr;
    far_.saw_close = true;
  }

  void set_task(Task* task) override { far_.task_ = task; }

  bool may_read_or_wait() override {
    far_.reader_waits_ = !has_news();
    return has_news();
  }

  Io read(std::span<char> into) override {
    if (!may_read_or_wait() || far_.unread_.empty()) return {far_.ending_};
    const std::size_t size = far_.unread_.copy(into.data(), into.size());
    far_.unread_.erase(0, size);
    return {IoStatus::ok, size};
  }

  Io write(std::string_view first, std::string_view second) override {
    if (far_.ending_ == IoStatus::failed || far_.saw_shutdown) return {IoStatus::failed};
    const std::size_t size = std::min(far_.room_, first.size() + second.size());
    far_.received.append(std::string(first).append(second), 0, size);
    far_.room_ -= size;
    far_.writer_waits_ = size < first.size() + second.size();
    return {far_.writer_waits_ ? IoStatus::blocked : IoStatus::ok, size};
  }

  bool shutdown_write() override {
    far_.writer_waits_ = far_.room_ == 0;
    far_.saw_shutdown = !far_.writer_waits_;
    return far_.saw_shutdown;
  }

  void reset_on_close() override { far_.saw_reset = true; }
  bool peer_closed() const override { return far_.ending_ != IoStatus::blocked; }
  bool has_news() const override { return !far_.unread_.empty() || peer_closed(); }

 private:
  FarEnd& far_;
};

}  // namespace retry_proxy::testing
