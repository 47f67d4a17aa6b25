#include "proxy/net/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <optional>
#include <system_error>

namespace retry_proxy {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::Asio {
  asio::io_context context{1};
  asio::steady_timer timer{context};
  std::optional<asio::signal_set> signals;
};

EventLoop::EventLoop() : asio_(std::make_unique<Asio>()) {
  exact_now();
  mailbox_ = std::make_shared<Mailbox>([this](Mailbox::Job job) {
    asio::post(asio_->context, [this, job = std::move(job)] {
      exact_now();
      job();
      run_ready_tasks();
    });
  });
}

EventLoop::~EventLoop() { mailbox_->close(); }

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(asio_->context);
  run_ready_tasks();
  asio_->context.run();
}

void EventLoop::stop() { asio_->context.stop(); }

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handler) {
  asio_->signals.emplace(asio_->context);
  for (const int signal : signals) asio_->signals->add(signal);
  signal_handler_ = std::move(handler);
  await_signal();
}

void EventLoop::await_signal() {
  asio_->signals->async_wait([this](const error_code& error, int signal) {
    if (error) return;
    await_signal();
    exact_now();
    signal_handler_(signal);
    run_ready_tasks();
  });
}

TimePoint EventLoop::read_clock() const { return std::chrono::steady_clock::now(); }

void EventLoop::request_alarm(TimePoint time) {
  if (time >= alarm_set_for_) return;
  alarm_set_for_ = time;
  asio_->timer.expires_at(time);
  asio_->timer.async_wait([this](const error_code& error) {
    if (error) return;
    alarm_set_for_ = never;
    run_due_tasks();
  });
}

void EventLoop::request_turn() {
  if (std::exchange(turn_requested_, true)) return;
  asio::post(asio_->context, [this] {
    turn_requested_ = false;
    run_deferred_tasks();
  });
}

// Outlives its Watch while Asio holds a handler, which may already be queued as a success.
struct Watch::Shared : boost::intrusive_ref_counter<Shared, boost::thread_unsafe_counter> {
  Shared(EventLoop& its_loop, Watch* its_watch)
      : loop(its_loop), watch(its_watch), descriptor(its_loop.asio_->context) {}

  EventLoop& loop;
  Watch* watch;
  asio::posix::basic_stream_descriptor<asio::io_context::executor_type> descriptor;
};

Watch::Watch(EventLoop& loop, Descriptor descriptor) : fd_(descriptor.get()) {
  boost::intrusive_ptr<Shared> shared(new Shared(loop, this));
  error_code error;
  shared->descriptor.assign(fd_, error);
  if (error) throw std::system_error(error);
  descriptor.release();
  shared_ = shared.detach();
}

Watch::~Watch() {
  shared_->watch = nullptr;
  error_code ignored;
  shared_->descriptor.close(ignored);
  intrusive_ptr_release(shared_);
}

void Watch::wait(Direction direction) {
  const auto index = static_cast<int>(direction);
  if (std::exchange(waiting_[index], true)) return;
  using Base = asio::posix::descriptor_base;
  shared_->descriptor.async_wait(direction == Direction::read ? Base::wait_read : Base::wait_write,
                                 [shared = boost::intrusive_ptr(shared_), index](const error_code&) {
                                   Watch* watch = shared->watch;
                                   if (watch == nullptr) return;
                                   watch->waiting_[index] = false;
                                   if (watch->task_ != nullptr) watch->task_->wake();
                                   shared->loop.run_ready_tasks();
                                 });
}

Io Watch::outcome(ssize_t result, Direction direction) {
  if (result > 0) return {IoStatus::ok, static_cast<std::size_t>(result)};
  if (result == 0) return {IoStatus::end};
  if (errno != EAGAIN && errno != EINTR) return {IoStatus::failed};
  wait(direction);
  return {IoStatus::blocked};
}

Descriptor Watch::release() { return Descriptor(shared_->descriptor.release()); }

}  // namespace retry_proxy
